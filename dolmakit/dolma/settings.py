"""The keys of Dolma's configs. Those typed `Unused` tune how Dolma works inside, and change nothing here."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from dolmakit.options import ByteSize, Check, Count, Location, Parse, Resource, Share


def _number(value: Any, folder: str) -> Any:
    """Flags and interpolation give numbers as text."""
    for kind in (int, float) if isinstance(value, str) else ():
        try:
            return kind(value)
        except ValueError:
            continue
    return value


def _truth(value: Any, folder: str) -> Any:
    return {"true": True, "false": False, "1": True, "0": False}.get(str(value).lower(), value)


Integer = Annotated[int, Parse(_number)]
Natural = Annotated[Integer, Check(lambda value: 0 <= value < 2**63, "0 or more")]
Number = Annotated[float, Parse(_number)]
Fraction = Annotated[Share, Parse(_number)]
Switch = Annotated[bool, Parse(_truth)]
Unused = Any
Globs = Annotated[tuple[str, ...], Check(bool, "at least one path or glob")]
SetName = Annotated[
    str, Check(lambda name: all(part and part[0] != "." for part in name.split("/")), "a name for a folder")
]


@dataclass(frozen=True)
class WorkDir:
    input: Unused = None
    output: Unused = None


@dataclass(frozen=True)
class Compression:
    input: Unused = None  # a file's name tells
    output: Literal["gz", "zst", "zstd", "bz2", "xz", "", "none"] | None = None


@dataclass(frozen=True, kw_only=True)
class Work:
    processes: Count | None = None
    work_dir: WorkDir = field(default_factory=WorkDir)
    dryrun: Switch = False
    debug: Switch = False


@dataclass(frozen=True, kw_only=True)
class OnDocuments(Work):
    on_error: Literal["stop", "skip"] = "stop"


@dataclass(frozen=True)
class Profile:
    enable: Annotated[Switch, Check(lambda value: not value, "supported: there is no profiler")] = False
    output: Unused = None
    steps: Unused = None
    sort_key: Unused = None
    lines: Unused = None


@dataclass(frozen=True)
class Tag(OnDocuments):
    """Tag documents, into attribute files."""

    documents: Globs
    taggers: Annotated[tuple[str, ...], Check(bool, "at least one tagger")]
    destination: tuple[Location, ...] = ()
    tagger_modules: tuple[str, ...] = ()
    experiment: SetName | None = None
    ignore_existing: Switch = False
    profile: Profile = field(default_factory=Profile)


@dataclass(frozen=True)
class ByNgram:
    ngram_length: Annotated[Natural, Check(lambda value: value <= 1000, "at most 1000")] = 0
    stride: Natural = 0
    overlap_threshold: Fraction = 1.0
    skip_short_paragraphs: Switch = False


@dataclass(frozen=True)
class ByParagraph:
    attribute_name: str = ""
    paragraph_separator: Annotated[str, Check(bool, "a separator")] = "\n"
    by_ngram: ByNgram = field(default_factory=ByNgram)


@dataclass(frozen=True)
class ByDocument:
    attribute_name: str = ""
    key: str = ""


@dataclass(frozen=True)
class Duplicates:
    name: SetName | None = None
    documents: ByDocument = field(default_factory=ByDocument)
    paragraphs: ByParagraph = field(default_factory=ByParagraph)
    skip_empty: Switch = False
    min_length: Natural = 0
    min_words: Natural = 0
    num_partitions: Count = 1
    partition_index: Natural = 0
    file_partition: Switch = False
    document_dir: str = "documents"


@dataclass(frozen=True)
class BloomFilter:
    file: Location | None = None
    read_only: Switch = False
    desired_false_positive_rate: Fraction = 0.0
    size_in_bytes: Unused = None
    estimated_doc_count: Unused = None


@dataclass(frozen=True)
class Dedupe(OnDocuments):
    """Mark duplicate documents or paragraphs, in attribute files."""

    documents: Globs
    dedupe: Duplicates
    bloom_filter: BloomFilter = field(default_factory=BloomFilter)
    compression: Compression = field(default_factory=Compression)
    is_s3_volume: Switch = False


Syntax = Literal["jsonpath", "jq"]


@dataclass(frozen=True)
class Output:
    path: Location
    max_size_in_bytes: Annotated[ByteSize, Parse(_number)] = 2**31
    discard_fields: Annotated[tuple[str, ...], Check(lambda names: "text" not in names, "allowed: it has text")] = ()
    min_text_length: Natural = 0


@dataclass(frozen=True)
class Filter:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    syntax: Syntax = "jsonpath"


@dataclass(frozen=True)
class SpanReplacement:
    span: str
    min_score: Number | None = None
    max_score: Number | None = None
    replacement: str = ""
    syntax: Syntax = "jsonpath"


@dataclass(frozen=True)
class Stream:
    name: SetName
    documents: Globs
    output: Output
    attributes: tuple[SetName, ...] = ()
    filter: Filter = field(default_factory=Filter)
    span_replacement: tuple[SpanReplacement, ...] = ()
    compression: Compression = field(default_factory=Compression)


@dataclass(frozen=True)
class Mix(OnDocuments):
    """Filter and edit documents by their attributes. The streams come from a config file."""

    streams: Annotated[tuple[Stream, ...], Check(bool, "at least one stream")]
    shuffle: Switch = True


@dataclass(frozen=True)
class Tokenizer:
    name_or_path: Resource | None = None
    bos_token_id: Natural | None = None
    eos_token_id: Natural | None = None
    pad_token_id: Natural | None = None
    segment_before_tokenization: Switch = False
    encode_special_tokens: Switch = False
    fast: Switch = True
    refresh: Unused = None


@dataclass(frozen=True)
class FieldNames:
    text_field_name: str = "text"
    text_field_type: Literal["str"] = "str"
    id_field_name: str = "id"
    id_field_type: Literal["str", "int"] = "str"


@dataclass(frozen=True)
class Tokens(OnDocuments):
    """Write documents as token files."""

    documents: Globs
    destination: Location
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    tokenizer_name_or_path: Resource | None = None
    max_size: Count = 2**30
    dtype: Literal["uint8", "uint16", "uint32", "uint64"] = "uint16"
    seed: Integer = 3920
    fields: FieldNames = field(default_factory=FieldNames)
    sample_ring_prop: Switch = False
    files_per_process: Unused = None
    batch_size: Unused = None
    ring_size: Unused = None


@dataclass(frozen=True)
class Stat(Work):
    """Show histograms of attributes."""

    attributes: Globs
    report: Location | None = None
    bins: Annotated[Count, Check(lambda value: value <= 1_000_000, "at most 1,000,000")] = 1000
    total: Switch = False
    regex: str | None = None
    seed: Unused = None


@dataclass(frozen=True)
class List:
    """List the taggers."""

    tagger_modules: tuple[str, ...] = ()

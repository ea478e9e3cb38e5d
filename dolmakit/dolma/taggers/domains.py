"""Where Dolma publishes the lists of its domain taggers."""

_HOST = "https://dolma-artifacts.org"
_FIREBOG = {
    "ads": {
        "blue": "hosts",
        "green": "AdguardDNS Admiral adservers Easylist-2 hosts-2 hosts-3 hosts serverlist simple_ad",
    },
    "crypto": {"green": "hosts_browser"},
    "malicious": {
        "blue": "phishing-filter-hosts Prigent-Malware",
        "green": "AntiMalwareHosts hostfile hosts-2 hosts latestdomains main-blacklist Mandiant_APT1_Report_Appendix_D "
        "notrack-malware phishing_army_blocklist_extended Prigent-Crypto RPiList-Malware RPiList-Phishing "
        "simple_malvertising",
    },
    "nsfw": {"blue": "pi_blocklist_porn_top1m.list Prigent-Adult"},
    "social": {"blue": "facebook"},
    "suspicious": {
        "blue": "hosts-2 hosts-3 hosts-4 hosts-file neohostsbasic SNAFU spammers",
        "green": "hosts KADhosts w3kbl",
    },
    "trackers": {
        "blue": "ads-and-tracking-extended AmazonFireTV android-tracking notrack-blocklist SmartTV",
        "green": "Easyprivacy firstparty-trackers-hosts hosts Prigent-Ads spy",
    },
}
_PROJECT = {
    "ads": "adobe ads basic smart-tv tracking",
    "crime": "abuse fraud malware phishing piracy ransomware scam redirect",
    "nsfw": "porn",
    "social": "facebook fortnite tiktok twitter whatsapp youtube",
    "vice": "crypto drugs gambling vaping",
}
_WIKIDATA = [
    f"{_HOST}/wikidata/wikidata-20220208/{kind}/response.json" for kind in ("periodical-Q1002697", "website-Q35127")
]

LISTS = {
    "allowlist_wikidata_v1": _WIKIDATA,
    "allowlist_wikidata_cleaned_v1": _WIKIDATA,  # Dolma never applies its cleaning
    "domain_blocklist_utp_v1": [f"{_HOST}/blocklist_utp/blocklist_utp-20240205/adult/domains"],
    "domain_blocklist_phishing_v1": [f"{_HOST}/blocklist_phishing_db/blocklist_phishing_db-20240205/domains.txt.gz"],
    **{
        f"blocklist_hosts_{kind}_v1": [f"{_HOST}/blocklist_hosts/blocklist_hosts-20240208/{kind}.txt"]
        for kind in ("adware_malware", "fakenews", "gambling", "porn", "social")
    },
    **{
        f"blocklist_project_{kind}_v1": [
            f"{_HOST}/blocklist_project/blocklist_project-20240207/{name}.txt" for name in names.split()
        ]
        for kind, names in _PROJECT.items()
    },
    **{
        f"blocklist_firebog_{kind}_v1": [
            f"{_HOST}/blocklist_firebog/blocklist_firebog-20240208/{kind}/{grade}/{name}.txt"
            for grade, names in grades.items()
            for name in names.split()
        ]
        for kind, grades in _FIREBOG.items()
    },
}

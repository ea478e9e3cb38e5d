import os

from hypothesis import HealthCheck, Phase, settings

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# Seeded and quick. No deadline, since a kernel's first call compiles it, and no shrinking, which would compile a
# broken one again for every try.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

"""Which repositories lag behind on provider upgrades, and do they crash less for it?

python examples/upgrade_lag.py demo/fleet
"""

import sys

import tflogs

store = tflogs.Store(sys.argv[1] if len(sys.argv) > 1 else None)
PROVIDER = ["provider", "provider_namespace"]

# `rates` lists each provider's versions in order, and here once for each day and repository.
daily = store.rates(by=["day", "repository"]).query("runs > 0").fillna({"repository": "(no label)"})
daily["day"] = daily["day"].astype("datetime64[s]")
released = daily.groupby([*PROVIDER, "provider_version"], dropna=False)["day"].transform("min")

uptake = (
    daily.assign(days_after_first=(daily["day"] - released).dt.days)
    .groupby([*PROVIDER, "provider_version", "repository"], dropna=False, sort=False)
    .agg(lag=("days_after_first", "min"), runs=("runs", "sum"), crashed=("crashed_runs", "sum"))
)

print("Days from a version's first run in the fleet to its first run in a repository")
print(uptake.groupby(["provider", "provider_version"], sort=False)["lag"].agg(["count", "median", "max"]))

print("\nBy repository, the slowest to upgrade first")
repositories = uptake.groupby("repository").agg({"lag": "mean", "runs": "sum", "crashed": "sum"})
print(repositories.eval("rate = crashed / runs").sort_values("lag", ascending=False).round(3))

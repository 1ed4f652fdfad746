"""Real Renovate follows the preset that a server gives, and proposes no release that has an advisory."""

import json

import urllib3

from harness import renovate
from harness.service import Service
from tests.analysis.stories import NEW, NEW_CORE, OLD, OLD_CORE, Fleet
from tests.analysis.support import put
from tests.support import tflogs

VERSIONS = [OLD, "1.0.1", NEW]


def requiring(name, source):
    return f"""terraform {{
  required_providers {{
    {name} = {{
      source  = "{source}"
      version = "{OLD}"
    }}
  }}
}}
"""


def test_renovate_holds_back_the_releases_with_an_advisory(tmp_path):
    renovate.install()
    fleet = Fleet(1)
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 56), apply=20, crash=12)
    fleet.spread(fleet.stacks[6:], OLD, (40, 56), apply=20, core_crash=12, core=NEW_CORE)
    store = put(tmp_path / "store", fleet.runs)
    server = Service(tmp_path, store, environment={"TFLOGS_TOKEN": "send", "TFLOGS_CHECK_TOKEN": "ask"})
    registry = renovate.Registry({"corp/cloud": VERSIONS, "fork/cloud": VERSIONS}, [OLD_CORE, "1.9.9", NEW_CORE])
    preset_url = f"{server.url}/v1/renovate.json"
    limit = {"matchFileNames": ["preset-limit/*"], "allowedVersions": f"<={OLD}"}
    registry.answers["/limit.json"] = {"packageRules": [limit]}
    files = {
        "hit/main.tf": requiring("hit", "corp/cloud"),
        "namesake/main.tf": requiring("namesake", "fork/cloud"),
        "own-limit/main.tf": requiring("limited", "corp/cloud"),
        "preset-limit/main.tf": requiring("capped", "corp/cloud"),
        ".terraform-version": OLD_CORE,
    }
    for name, text in files.items():
        (path := tmp_path / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    with server.running(), registry.running():
        own_limit = {"matchFileNames": ["own-limit/*"], "allowedVersions": "<2"}
        settings = {"extends": [f"{registry.url}/limit.json", preset_url], "packageRules": [own_limit]}
        (tmp_path / "repository" / "renovate.json").write_text(json.dumps(settings))
        assert urllib3.request("GET", preset_url, headers={"Authorization": "Bearer send"}).status == 401
        served = urllib3.request("GET", preset_url, headers={"Authorization": "Bearer ask"}).json()
        token_rule = {"matchHost": preset_url, "token": "ask", "allowInternal": True}
        updates = renovate.planned_updates(tmp_path / "repository", registry, [token_rule])
    assert served == json.loads(tflogs("advisories", "--renovate", "--store", store).stdout)
    assert registry.refused == []
    assert updates == {"hashicorp/terraform": ["1.9.9"], "hit": ["1.0.1"], "namesake": [NEW]}

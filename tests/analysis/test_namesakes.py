"""Two providers of one name share no crash row, mute or ticket."""

from datetime import timedelta

import pytest

from harness.synthetic import Run
from tests.analysis.support import MONDAY, put
from tests.support import pick, rows, tflogs
from tflogs.analysis.crashes import latest_run
from tflogs.analysis.triage import Triage
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.store.signatures import DOCUMENT, Renames
from tflogs.store.state import StateDocument

SIGNATURE = "v1:proxmox:index:create"
OF_BPG, OF_TELMATE = "v1:bpg/proxmox:index:create", "v1:telmate/proxmox:index:create"


def crash(hour, registry, function="create"):
    return Run(MONDAY + timedelta(hours=hour), {"proxmox": "1.0.0"}, function, registry=registry)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    runs = [crash(0, "a.example/bpg"), crash(1, "b.example/bpg"), crash(2, "a.example/telmate")]
    return put(tmp_path_factory.mktemp("both") / "store", [*runs, crash(3, "a.example/telmate", "own")])


def test_each_provider_has_its_own_row_and_the_signature_stays(both):
    assert pick(rows("crashes", "--store", both), "signature", "provider_namespace", "key", "runs") == [
        (SIGNATURE, "bpg", OF_BPG, 2),
        ("v1:proxmox:index:own", "telmate", "v1:proxmox:index:own", 1),
        (SIGNATURE, "telmate", OF_TELMATE, 1),
    ]
    assert OF_TELMATE in tflogs("crashes", "--store", both).stdout


def test_a_log_without_a_namespace_joins_the_only_provider_of_its_name(store):
    put(store, [crash(0, "a.example/bpg"), crash(1, None)])
    assert pick(rows("crashes", "--store", store), "key", "provider_namespace", "runs") == [(SIGNATURE, "bpg", 2)]


@pytest.mark.parametrize(
    ("key", "meant"),
    [(OF_BPG, OF_BPG), (OF_TELMATE, OF_TELMATE), ("v1:Telmate/proxmox:index:create", OF_TELMATE), (SIGNATURE, OF_BPG)],
)
def test_a_mute_or_ticket_holds_for_one_provider(both, key, meant):
    found = rows("crashes", "--store", both, "--mute", key, "--ticket", f"{key}=https://example.com/1")
    assert [row["key"] for row in found if row["muted"]] == [row["key"] for row in found if row["ticket"]] == [meant]


@pytest.mark.parametrize(("key", "meant"), [("proxmox@1.0.0", ["bpg"]), ("telmate/proxmox@1.0.0", ["telmate"])])
def test_a_muted_version_is_of_one_provider(both, key, meant):
    triage = Triage.of(DeltaStore(both), [key])
    assert [name for name in ("bpg", "telmate") if triage.is_muted("proxmox@1.0.0", name)] == meant


def test_a_mute_with_a_namespace_follows_a_renamed_signature(store):
    put(store, [crash(0, "a.example/bpg"), crash(1, "a.example/telmate")])
    StateDocument(DeltaStore(store), DOCUMENT, Renames).update(
        lambda _: Renames(renamed={"v1:proxmox:index:old": [SIGNATURE]})
    )
    found = rows("crashes", "--store", store, "--mute", "v1:telmate/proxmox:index:old")
    assert [row["key"] for row in found if row["muted"]] == [OF_TELMATE]


def test_explain_tells_of_the_named_provider_alone(both):
    told = tflogs("explain", OF_BPG, "--store", both).stdout
    assert f"{OF_BPG} has hit 2 runs" in told
    assert "telmate" not in told


def test_beside_namesakes_a_bare_signature_is_explained_from_the_log_without_a_namespace(store):
    put(store, [crash(0, None), crash(1, "a.example/bpg"), crash(2, "a.example/telmate")])
    [own] = [row for row in rows("crashes", "--store", store) if row["key"] == SIGNATURE]
    assert latest_run(Database(DeltaStore(store)), SIGNATURE) == own["last_run_id"]

"""`tflogs doctor` against a real cluster."""

from tests.doctor.support import doctor
from tests.support import EXAMPLES, tflogs


def test_it_tells_missing_late_current_and_foreign_indices_apart(indices, server, store, example_store):
    def diagnosis(of=store):
        rows = doctor("--store", of, "--opensearch", server.url, "--index-prefix", indices.prefix)
        [row] = [row for row in rows if row["check"] == "opensearch"]
        return f"{row['result']}: {row['detail']}"

    tflogs("ingest", EXAMPLES / "crashed-core.log", "--store", store)
    assert "has no indices" in diagnosis()
    indices.index()
    assert diagnosis().startswith("ok")
    tflogs("ingest", EXAMPLES / "ok-random-3.6.3-1.log", "--store", store)
    assert diagnosis().startswith("warning")
    assert "filled from another store" in diagnosis(example_store)
    indices.index()
    indices.client.indices.delete(index=f"{indices.prefix}.crashes.b1.all")
    assert diagnosis().startswith(f"warning: {server.url} lacks documents of {indices.prefix}.crashes")

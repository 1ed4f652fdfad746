"""Logs of awkward shapes. At scale 10, each has the size in its name."""

from tests.support.written import begin, exited, record, relayed, started, trace, walk


def runs(scale):
    for number in range(1000 * scale):
        yield begin() + started(number + 1) + walk() + exited(number + 1)


def resources(scale):
    yield begin() + started() + walk()
    for number in range(5000 * scale):
        address = f"acme_box.many[{number}]"
        yield record(f'vertex "{address}": starting visit (*terraform.NodeApplyableResourceInstance)', "TRACE")
        yield record(f"{address}: applying the planned Create change")
        yield record("GRPCProvider: ApplyResourceChange", "TRACE")
        yield relayed(f"Received request: tf_req_id={number:x} tf_rpc=ApplyResourceChange tf_resource_type=acme_box")
        yield relayed(f"Served request: tf_req_id={number:x} tf_rpc=ApplyResourceChange")
        yield record(f'vertex "{address}": visit complete', "TRACE")
    yield exited()


def goroutine_dump(scale):
    yield begin() + started() + walk() + relayed(trace(message="fatal error: concurrent map writes"))
    for number in range(2500 * scale):
        yield relayed(f"\ngoroutine {number + 8} [select]:\nnet/http.(*conn).serve(0xc0)\n\t/go/server.go:21 +0x1f")
    yield exited(error="exit status 2")


def large_records(scale):
    yield begin() + started() + walk()
    for number in range(10 * scale):
        yield record("Graph:\n" + "".join(f"  acme_box.b{number}[{one}] - *terraform.Node\n" for one in range(12_500)))
        yield relayed("state: " + " ".join(f"key{one}={number}" for one in range(85_000)))
    yield exited()


SHAPES = {
    "10,000 runs in one file": runs,
    "50,000 resources in one run": resources,
    "a goroutine dump of 100,000 lines": goroutine_dump,
    "200 records of up to 1 MB": large_records,
}

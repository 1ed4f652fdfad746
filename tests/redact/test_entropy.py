"""Keys and passwords that nothing names are masked, and ordinary text that looks a little like them is not."""

import json
import re
from random import Random
from string import ascii_letters, ascii_lowercase, digits

import pytest

from tests.redact.test_rules import masked, unmarked
from tflogs.redact.policy import Policy
from tflogs.redact.randomness import KINDS, weight_of
from tflogs.redact.redactor import redact_text
from tflogs.redact.syntax import SECRET_MASK

ALPHABETS = {
    "random_password": ascii_letters + digits + "!@#$%&*()-_=+[]{}<>:?",
    "a password with few signs": ascii_letters + digits + "_%@",
    "an old client secret of Azure": ascii_letters + digits + "-_.~",
    "letters and digits": ascii_letters + digits,
    "base64": ascii_letters + digits + "+/",
    "base64 for URLs": ascii_letters + digits + "-_",
    "lower case and digits": ascii_lowercase + digits,
}


def tokens_of(alphabet, lengths, count=1000):
    random = Random(1)
    return ["".join(random.choices(alphabet, k=random.choice(lengths))) for _token in range(count)]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_each_kind_of_run_has_its_weight(kind):
    assert re.fullmatch(kind.pattern, kind.example)
    assert weight_of(kind.example.encode()) == kind.weight


@pytest.mark.parametrize(
    "example",
    [
        "Error: the server refused «Xq3ZtB8kLm2Vw9RfYc4Hs7» for now",
        "│ key «kP3+vQ9zR/tW2xY8mN4bJ7cL1dF6gH0s==» is unknown",
        "Error: bad key «0f1e2d3c4b5a69788796a5b4c3d2e1f0»",
        "Error: bad key «K7Q2M9X4B8T3W6Z1R5N0PJ»",
        'Error: Get "https://api.example/v1/hooks/«Xq3ZtB8kLm2Vw9RfYc4Hs7»/send": EOF',
        "Error: StatusCode: 403, RequestID: Xq3ZtB8kLm2Vw9RfYc4Hs7, HostID: kP3+vQ9zR/tW2xY8mN4bJ7cL1dF6gH0s==",
        "Error: i-0a1b2c3d4e5f60718 in subnet-0123456789abcdef0 (3c9cedc5-ce3d-8dbe-41ca-718aeca20000) is gone",
        "Error: DescribeLoadBalancerV2Attributes of EC2InstanceProfileForImageBuilder, Standard_D2s_v3, x509v3",
        "Error: arn:aws:iam::123456789012:role/AWSServiceRoleForECS, 20261225T170106Z, Route53ResolverEndpoint",
        "Error: checksum h1:kP3+vQ9zR/tW2xY8mN4bJ7cL1dF6gH0s= of commit 0f1e2d3c4b5a69788796a5b4c3d2e1f00a1b2c3d",
        "\tgithub.com/acme/terraform-provider-acme@v0.0.0-20260101000000-0a1b2c3d4e5f/internal/s3v2/x.go:12 +0x1f",
        "Error: the value '«k#9Zq(Tb]2w!Lx{R»' does not meet the policy",
        "Error: login failed (user=app, pin «$(Tb]2w!Lx{Rk#9Zq?»).",
        "Error: bad key «0F1E2D3C4B5A69788796A5B4C3D2E1F0», and «wk3hqpzt7xmv2rbn8dlc»",
        'Error: Get "http://10.0.0.1:8200/«Xq3ZtB8kLm2Vw9RfYc4Hs7»?ref=a&page=2": EOF',
        'Error: Get "https://api.example.org/bot123456789:«Xq3ZtB8kLm2Vw9RfYc4Hs7»/send": EOF',
        "Error: https://a.io/«Xq3ZtB8kLm2Vw9RfYc4Hs7» and https://0F1E2D3C4B5A69788796A5B4C3D2E1F0.eks.example/a",
        "Error: the answer was\n  pin=«Xq3ZtB8kLm2Vw9RfYc4Hs7»\n    pin = «Xq3ZtB8kLm2Vw9RfYc4Hs7»",
        "Error: requestId=Xq3ZtB8kLm2Vw9RfYc4Hs7 of us-east-1_AbC123dEf, Z1D633PJN98FT9 and app-7d4b9c8f6d-x2k9p",
        "Error: RuleSetDoesNotExist: TotalSizeOfScannedFilesInMB, ServerSideKmsKeyId or AwsEc2VpcDetails",
        "Error: must match ^[a-zA-Z0-9_.+=@-]{1,64}$ or yyyy-MM-ddTHH:mm:ssZ, as in a%2Fb%3AC%2Fd%20E",
        "Error: https://stapp01prodweu3fad88f3.blob.example/api/v1/K8s/Db2/x refuses TLS_ECDHE_RSA_WITH_AES_128",
        "Error: open /tmp/tmp.BuKUoKDgFf/main.tf as CN=Svc-TF,OU=SA,OU=IT,DC=ad: off</p><p><b>No</b></p>",
        "Error: <Error><Code>SlowDown</Code><Id>7</Id><Ref>a</Ref></Error>",
        "panic: interface {} is *v1.IPv6Cfg",
        "a/s3.(*S3).PutV2ACLs(0x1, 0x2)",
        "created by example.com/IBM/vpc-go-sdk/vpcv1.(*VpcV1).Get in goroutine 1",
        "Error: «Xq3ZtB8kLm2Vw9RfYc4Hs7»:3c9cedc5-ce3d-8dbe-41ca-718aeca20000 or «SK0f1e2d3c4b5a69788796a5b4c3d2e1f0»",
        "gopkg.in/inf%2ev0.(*Dec).SetString(0xc000, {0x1a2b, 0x3})",
    ],
)
def test_random_tokens_are_masked_and_ids_and_words_stay(example):
    assert redact_text(unmarked(example), Policy()) == masked(example, SECRET_MASK)


@pytest.mark.parametrize(("lengths", "max_missed"), [([20], 100), (range(24, 65), 15)])
@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_nearly_every_random_token_of_an_error_is_masked(alphabet, lengths, max_missed):
    tokens = tokens_of(alphabet, lengths)
    stored = redact_text("".join(f"Error: refused {token} today\n" for token in tokens), Policy())
    assert sum(token in stored for token in tokens) <= max_missed
    assert redact_text(stored, Policy()) == stored


def test_a_password_with_escapes_is_masked_and_its_record_stays_json():
    passwords = tokens_of(ALPHABETS["random_password"] + "<>&", [32], 300)
    texts = [f'refused\n{"word-" * place}{password}\t\\"' for place, password in enumerate(passwords)]
    log = "".join(json.dumps({"@level": "error", "@message": text}, separators=",:") + "\n" for text in texts)
    log = re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", log)
    messages = [json.loads(line)["@message"] for line in redact_text(log, Policy()).splitlines()]
    assert all(message.startswith("refused\n") for message in messages)
    assert sum(password in message for password, message in zip(passwords, messages, strict=True)) <= 6


@pytest.mark.parametrize("as_json", [False, True])
def test_a_key_is_masked_in_each_record_that_repeats_an_error_or_a_panic(as_json):
    key, provider = "Xq3ZtB8kLm2Vw9RfYc4Hs7", "provider.terraform-provider-acme_v1.0.0"
    records = [
        ("trace", "", f'vertex "acme_box.a (expand)": dynamic subgraph encountered errors: refused {key}'),
        ("debug", "", f"acme_box.a: apply errored, but we're indicating that via the Error pointer: refused {key}"),
        ("debug", provider, "panic: the request failed"),
        ("debug", provider, f"refused {key}"),
    ]
    time = "2026-01-02T03:04:05.000000Z"
    lines = [
        json.dumps(
            {"@level": level, "@message": text, "@module": module or "plugin", "@timestamp": time}, separators=",:"
        )
        if as_json
        else f"{time} [{level.upper()}] {module and module + ': '}{text}"
        for level, module, text in records
    ]
    assert redact_text("\n".join(lines), Policy()).count("refused [REDACTED]") == 3


@pytest.mark.parametrize("indent", ["", " ", "  ", "   ", "    ", "\t"])
@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "refused {}",
        "Refused {}",
        '{{"cause":"bad {}"}}',
        "{{cause: {}}}",
        "[bad {}]",
        "401 bad {}",
        "2026-01-02 {}",
    ],
)
def test_a_key_is_masked_in_a_later_line_of_an_error_however_that_begins(indent, line):
    log = f'2026-01-02T03:04:05.000Z [ERROR] vertex "acme_box.a" error: the API said\n{indent}{line}\n'
    above = "2026-01-02T03:04:05.000Z [INFO]  Starting\n"
    stored = redact_text(above + log.format("Xq3ZtB8kLm2Vw9RfYc4Hs7"), Policy())
    assert stored == above + log.format("[REDACTED]")

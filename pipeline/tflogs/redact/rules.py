"""Secrets that lie within one line.

`trigger` is found by the scanner. `pattern` is tried where the trigger ends, and each of its groups is masked.
A pattern that can fail must fail within a bounded distance, or a line full of triggers takes quadratic time.
In an example, «…» marks what must be masked; all else must stay.
"""

from typing import NamedTuple

from tflogs.redact.syntax import (
    BAD_PORT,
    BODY_KEY,
    BODY_MASK,
    CLOSING_QUOTE,
    FAILED_CHECK,
    KEY_END,
    QUOTED,
    REST_OF_LINE,
    SECRET_KEY,
    SECRET_MASK,
    SECRET_NAME,
    WORD,
    inside_quotes,
    quoted,
    within_argument,
)


class Rule(NamedTuple):
    trigger: str
    pattern: str
    examples: tuple[str, ...]
    unless_after: str = ""  # the rule does not apply if the text up to the trigger's end finishes like this
    mask: bytes = SECRET_MASK
    starts_after: bytes = b""  # if the trigger follows the secret, the pattern is tried after this, shortly before it


# A bracket opens a note or a nested value, unless it begins a line's last word, as in a password. That is no plain word
# in brackets, and nothing that is left open at its end.
_BRACKETED_WORD = r'(?![A-Za-z]*+[)}\]]++(?![^\s"\\]))[^\s"\\]{5,200}+(?<![({\[,])'
_BRACKET = rf'[({{\[](?!{_BRACKETED_WORD}(?:$|\\++[nr]|(?<![:=])"))'
_NO_VALUE = (
    rf"(?!{_BRACKET}|<(?:computed|sensitive|nil|<)|\*+(?:\s|$)"
    r"|(?:null|nil|true|false|(?:var|local|data|module|each)\.\w+|jsonencode|\w+\()(?![\w-])|(?:tf_\w+|@\w+|timestamp)=)"
)
_WORD_START = r"(?:\b|\\[nrt])"  # also after an escape, in a string
_ASSIGN = r"[ \t]{0,80}(?:=>|[:=])[ \t]{0,80}"
_WRAPPER = r"(?:\[\]string\{|\[|\(\*?string\)\()?"
_VALUES = rf"{_WRAPPER}{QUOTED}(?:(?: [=-]> |, ?(?=\\*\"[^\"\n]{{0,999}}\"[\]}}])){QUOTED})?"
_URL_WITH_USER = r'://[^\s"]+@'
# Go joins the causes of an error with colons, so the name of a function can look like a key.
_REASON = (
    r"(?i:received|failed|failure|cannot|could|can't|couldn't|unable|error|invalid|unexpected|no|not|missing|expired"
    r"|context|connection|dial|operation|permission|access|unauthorized|forbidden|request|timeout|status|http|get"
    r"|post|put|bad|must|the|this|your|a|an|\w{2,20}ing|[45]\d\d)(?::? (?:[a-z\"]|HTTP|\d{3}\b|[A-Z][a-z]++\b)|$)"
    r"|EOF$|i/o timeout|Too Many Requests|[Rr]ate (?:limit|exceeded)|(?:stat|open) /|cipher: |[A-Z]\w{1,60}Exception: "
    r"|[A-Z][A-Za-z]{1,20} connection error"
)
# Their values say how to answer, and open no door.
_HARMLESS_PARAMETERS = (
    "(?i:api-?version|action|version|alt|prettyprint|format|list-type|max-?(?:keys|results|items)|page|per_page|limit"
    "|page_?size|offset|timeout|watch|list|recursive|ref|depth|x-id|restype|comp|sv|sp|view|uploadtype|fieldmanager"
    "|buildid)"
)
_AZURE_JOB = r"(?<=view=logs&)j=[\da-f-]{36}\b"
_VALUE_KEY = r'(?:\\*")?(?:Parameter)?[vV]alue(?:\\*")? ?[:=] ?'
_TYPE_MEMBER = r'(?:\\*"type\\*": ?\\*"\w++\\*", ?)?'
_ATTRIBUTE = rf'(?:\\*")?[\w.]{{0,200}}?{SECRET_NAME}(?:\.\d+)?'
_CHECKS_A_TEXT = "(?:not|match|contain|have|be an?) "
_WHAT_IT_GOT = rf'(?:(?!" [\w@]+=|","@).){{0,600}}?, got:? ({REST_OF_LINE})'  # within one field or member
_ARGUMENTS = r"(?:[^\n|;&]{0,200}? )??"  # of one command
_VAR_NAME = r"[\w.-]{1,200} ?="

_MORE_PREFIXES = "glpat- glc_ dapi NRAK- tskey- dp.st. sk-proj- sk-ant- k8s-aws-v1. AGE-SECRET-KEY- GR1348941"


def _words_after_var(backslashes: int) -> str:
    """Returns a pattern for the arguments between a `-var` and the next flag, in a Go list.

    Its quotes follow so many backslashes. A resource's address, or a file's name with a dot, is a proper argument.
    """
    inside, gap = inside_quotes(backslashes), rf'\\{{{backslashes}}}", \\{{{backslashes}}}"(?!-)'
    return rf"(?:=|{gap}){inside}{gap}(?![\w/-]*+\.[\w/])({inside}(?>{gap}{inside})*+)"


SECRET_RULES = {
    "quoted value of a secret-named key": Rule(
        SECRET_KEY,
        rf"{KEY_END}{_ASSIGN}{_VALUES}",
        (
            '+ master_password = "«two words»"',
            '~ client_secret = "«old»" -> "«new»"',
            'keepers.api_key:   "«old»" => "" (forces new resource)',
            r'msg="{\"SessionToken\":\"«a\\\"b»\",\"Expiration\":\"soon\"}"',
            'Header{"X-Vault-Token":[]string{"«abc»"}}',
            "export DB_PASSWORD='«a b»' && run",
            '{"pwd":"«a»","pass":"«b»","psk":"«c»","bindpass":"«d»","application_key":"«e»","passed":"f"}',
            '  secret_id = "prod/db" token_type = "Bearer" password = (sensitive value)',
        ),
    ),
    "bare value of a secret-named key": Rule(
        SECRET_KEY,
        rf"{KEY_END}(?:=| {{1,80}}= |(?<![\"']):(?!//)){_NO_VALUE}(?!')({WORD})",
        (
            "AWS_SECRET_ACCESS_KEY=«abc/def+ghi» next",
            "map[password:«hunter2» user:ci]",
            "Server=db;Pwd=«hunter2»;Database=app",
            "?access_token=«abc»&page=2",
            "arn:aws:secretsmanager:eu-west-1:1:secret:prod-db",
            "+ token = null",
        ),
        unless_after=r":secret",
    ),
    "secret-named header or YAML key": Rule(
        SECRET_KEY,
        rf"{KEY_END}(?<![\"']): {{1,80}}+{_NO_VALUE}(?![\"']|\\+\"|{_REASON})({REST_OF_LINE})",
        (
            "X-Amz-Security-Token: «abc def»",
            r'"GET / HTTP/1.1\r\nPrivate-Token: «abc»\r\nHost: git"',
            "random_password.db_password: Creating...",
            "Error: refreshing the token: connection refused",
            "parsing claims: clientCredentialsToken: received HTTP status 401 with response",
            "api error: ExpiredToken: The security token included in the request is expired",
            'diagnostic_summary="ExpiredToken: the security token has expired" tf_rpc=ReadResource',
            "getToken: dial tcp: lookup login.example: no such host",
            "GetSecretValue: AccessDeniedException: not authorized",
            "RefreshToken: i/o timeout",
            "Post http://id.example:5000/v3/auth/tokens: OpenStack connection error",
            "kubeconfig: stat /home/ci/.kube/config: no such file or directory",
            "ManagedIdentityCredential: managed identity timed out",
            "password: «correct horse battery»",
            "password: must be a base64-encoded string",
            "smtpPassword: «{hunter2»",
            "smtpPassword: «(hunter2)»",
            "smtpPassword: «[a]b!c{d}»",
            "password: (sensitive)",
            "token: {name: ci-deploy}",
        ),
        # Not a resource address, the last word of a sentence, or a way of signing in that Azure's SDK has tried.
        unless_after=r"(?:(?:\.|terraform-provider-)[\w-]*|[\w,] [A-Za-z]*|[\w,] \w+_\w*"
        r"|\b(?:Environment|(?:Managed|Workload)Identity|Azure(?:Developer)?CLI|DefaultAzure)Credential)",
    ),
    "secret named in a sentence": Rule(
        SECRET_KEY,
        rf"{KEY_END}(?<![\"']): {_NO_VALUE}(?=[A-Za-z-]{{0,40}}[\d!#$%*+@^_])"
        rf"(?!\S{{0,80}}:(?:\s|$)|\d{{1,3}} )({WORD})",
        ("logging in with password: «hunter2» as ci", "getting a token: AADSTS700: denied", "no token: 401 Denied"),
        unless_after=r"\.[\w-]*",
    ),
    "number under a secret-named JSON key": Rule(
        SECRET_KEY,
        rf'{KEY_END}(?<="): ?(\d++)(?=[,}}])',
        ('{"password":«123456»}',),
        mask=b"null",
    ),
    "secret-named XML element": Rule(
        SECRET_KEY,
        rf"{KEY_END}(?:>|\\u003e)([^<\\\s][^<\\\n]{{0,9999}}+)(?=</|\\u003c/)",
        ("<SecretAccessKey>«abc»</SecretAccessKey>",),
    ),
    "secret-named flag": Rule(
        SECRET_KEY,
        rf'{KEY_END}(?:(?<="),? {QUOTED}|(?<!") (?!-)(?:{QUOTED}|({WORD})))',
        (
            "mysql --password «hunter2» app",
            '["login" "--client-secret" "«abc»"]',
            "redis-server --requirepass «hunter2» && keytool -storepass «abc» -keypass «abd»",
            "the password is wrong",
        ),
        unless_after=r"""(?:^|[\s"'])(?![\s"'-])[^\s"']*""",
    ),
    "value beside a secret name": Rule(
        SECRET_KEY,
        rf'{KEY_END}(?:(?<=")(?:, ?| |: ?\{{ ?{_TYPE_MEMBER}){_VALUE_KEY}{QUOTED}| Value:{_NO_VALUE}([^\s"}}\\]++))',
        (
            '{"name":"DB_PASSWORD","value":"«hunter2»"}',
            '{"ParameterKey": "DBPassword", "ParameterValue": "«hunter2»"}',
            '"adminPassword": {"type": "SecureString", "value": "«hunter2»"}, "clientSecret":{"value":"«abc»"}',
            'v1.EnvVar{Name:"API_TOKEN", Value:"«abc»"} and {Name:DB_PASSWORD Value:«hunter2»}',
            'add key="DbPassword" value="«hunter2»"',
        ),
    ),
    "value below a secret name, inside a string": Rule(
        SECRET_KEY,
        rf"{KEY_END}(?>\\++r)?+\\++n {{1,80}}+value: (?:{QUOTED}|({REST_OF_LINE}))",
        (r"env:\n- name: DB_PASSWORD\n  value: «a b»\n- name: API_TOKEN\n  value: '«abc»'\n- name: PORT\n  value: 25",),
    ),
    "value that a validator of the plugin SDK refuses": Rule(
        ", got",
        rf"(?:length of {_ATTRIBUTE} to|(?:value of )?{_ATTRIBUTE} to {_CHECKS_A_TEXT}){_WHAT_IT_GOT}",
        (
            "expected length of tunnel1_preshared_key to be in the range (8 - 64), got «two words»",
            'expected value of admin_password to not contain any of "@", got «(a@b»',
            "expected length of value_wo to be in the range (1 - 4), got «two words»",
            "expected length of passwords.0 to be in the range (16 - 128), got «abc»",
            "expected value_wo_version to be at least (1), got 0",
            'expected http_tokens to be one of ["optional" "required"], got enabled',
        ),
        starts_after=b"expected ",
    ),
    "value that a validator of the plugin framework refuses": Rule(
        ", got",
        rf"{FAILED_CHECK}{_WHAT_IT_GOT}",
        (
            "Attribute auth.api_token value must match regular expression '^a', got: «abc»",
            "Attribute data_wo value must match regular expression '^a', got: «abc»",
            "Attribute password string length must be at least 16, got: 12",
        ),
        starts_after=b"Attribute ",
    ),
    "value that a provider's own check, or Kubernetes, refuses": Rule(
        SECRET_KEY,
        rf'{KEY_END}(?:(?<=") \({QUOTED}(?=\) (?:must|is|cannot|does))|\]?: Invalid value: {QUOTED})',
        ('"master_password" ("«abc»") is too short', 'data[password]: Invalid value: "«abc»": too long'),
    ),
    "value that AWS refuses for a secret-named parameter": Rule(
        "' failed to satisfy",
        rf"((?>(?!' at ').){{1,1000}}+)' at '[\w.]{{0,200}}?{SECRET_NAME}' failed",
        ("Value 'a' at 'tokenType' failed to satisfy it; Value '«it's»' at 'db.masterPassword' failed to satisfy it",),
        starts_after=b"Value '",
    ),
    "password in a sentence": Rule(
        SECRET_KEY,
        rf"(?i:(?<= password)|(?<= passphrase)) {QUOTED}",
        ('Invalid password "«hunter2»"', "ALTER ROLE app WITH PASSWORD '«abc»'", 'secret "db" not found'),
    ),
    "secret id of a Vault role": Rule(
        "(?i)secret_?id",
        rf"{CLOSING_QUOTE}{_ASSIGN}{CLOSING_QUOTE}([\da-f]{{8}}-[\da-f-]{{27}})",
        ('{"secret_id":"«3c9cedc5-ce3d-8dbe-41ca-718aeca20000»"}', "token_id=3c9cedc5-ce3d-8dbe-41ca-718aeca20000"),
    ),
    "authorization or cookie header": Rule(
        r"(?i)authorization|cookie",
        rf"{CLOSING_QUOTE}(?:{_ASSIGN}{_VALUES}|:\[([^\]\n]*+(?<!\[REDACTED))|=({WORD})|(?<![\"']): ({REST_OF_LINE}))",
        (
            "Authorization: «AWS4-HMAC-SHA256 Credential=abc, Signature=def»",
            'http.request.header.authorization="«Basic abc»" http.method=GET',
            "map[Cookie:[«a=b; c=d»] Host:[api]]",
            "Set-Cookie: «id=abc; Secure»",
            "Error: checking authorization: access denied",
        ),
        unless_after=r"(?:[a-z] (?:authorization|cookie)|\.(?!header\.)\w+\.(?<!header\.)[\w-]*)",
    ),
    "bearer token": Rule(
        rf"{_WORD_START}(?:[Bb]earer|Basic) ",
        r"(?![a-z]{1,20}\b|[A-Z][a-z]{1,20}\b)([\w.~+/=-]{8,}+)",
        ("curl -H 'X-Auth: Bearer «a1b2c3d4e5»' api", "Basic authentication is off"),
    ),
    "-var": Rule(
        r"-var\b",
        within_argument("var", _VAR_NAME)
        + rf"|(?:\\*\",? |[ =]){quoted(_VAR_NAME)}|[ =]{_VAR_NAME}(?:{QUOTED}|({WORD}))",
        (
            '[]string{"apply", "-var", "db=«two words»", "-var=x=«a b»", "--var=y=«a b»", "-var-file=prod.tfvars"}',
            r'"@message":"CLI args: []string{\"-var\", \"tags=«{\\\"a\\\":1}»\", \"-lock\"}"',
            "terraform plan -var region=«eu» -var 'name=«a b»' -var size=\"«big one»\" -out plan",
        ),
    ),
    "rest of a -var that the shell has split at a space": Rule(
        r"-var\b",
        "|".join(map(_words_after_var, (0, 1))),
        ('[]string{"plan", "-var", "a=«1»", "«b", "c»", "-var=d=«1»", "«e»", "-var", "f=«1»", "prod.plan"}',),
    ),
    "-var without a name": Rule(
        r"-var\b",
        r'(?:=|\\?", \\?")((?>[^"=\\]++|\\[^"])++)\\?"[,}*]',
        ('[]string{"plan", "-var", "«abc»", "-var=«a b»"}',),
    ),
    "-var without a name, in TF_CLI_ARGS": Rule(
        r"-var\b",
        r""".{0,999}?-var[ =]'?([^\s"'=\\]++)(?!=| =)""",
        ('export TF_CLI_ARGS_plan="-lock=false -var «abc» -input=false"',),
        starts_after=b"TF_CLI_ARGS",
    ),
    "TF_VAR_": Rule("TF_VAR_", rf"\w{{1,200}}+(?:=|: )(?:{QUOTED}|({WORD}))", ("TF_VAR_db=«abc» terraform plan",)),
    "password in a URL": Rule(
        _URL_WITH_USER,
        r'[^\s/:@"\\]{0,200}+:(?!\d{1,5}[/"\s?\\])([^\s"?]{1,300}|[^\s"@/]{1,300})@(?=[\w\[])',
        ("postgres://app:«p@ss/word»@db:5432/app", "http://proxy:3128/users/me@example.com"),
        starts_after=b"://",
    ),
    "password in a URL whose user is a mail address": Rule(
        _URL_WITH_USER,
        r'[\w.+-]{1,100}+@[\w.-]{1,100}+:([^\s"/]{1,300})@(?=[\w\[])',
        ("git::https://me@acme.example:«p@ss»@git.example/x", "ssh://git@git.example:acme/x.git@v1"),
        starts_after=b"://",
    ),
    # Go cuts a URL at a `#`, `/` or `?` in its password, and then takes the password's start for a port.
    "start of a password in a URL that Go refuses": Rule(
        r'://[^\s"/@]+:[^\s"/@]+":',
        r'[^\s/:@"\\\[]{0,200}+:(?!\d{1,5}\\*")([^\s"/@\\]{1,300}+)\\*":(?: invalid|$)',
        ('parse "postgres://app:«hunter»": invalid port', 'parse "http://db:80800": invalid port'),
        starts_after=b"://",
    ),
    "start of a password that Go takes for a port": Rule(
        BAD_PORT,
        r'(?<=:)([^\s"\\]{1,300}+)\\*"(?: after|$)',
        ('invalid port ":«hunter»" after host',),
    ),
    # PostgreSQL's clients end a password at a space, a quote or a sign of a URL, and then refuse one of its parts.
    "part of a password that PostgreSQL takes for a keyword or a number": Rule(
        r'missing \\*"=\\*" after|invalid (?:connection option|integer value)'
        "|percent-encoded (?:token|value):|URI query parameter:",
        rf' (?!\S{{1,300}}+ for connection option \\*+"(?!port)){QUOTED}',
        (
            """pq: missing "=" after "«sesame'»" in connection info string""",
            'pq: invalid connection option "«sesame»"',
            'invalid integer value "«j=ON@db:5432»" for connection option "port"',
            'invalid integer value "10s" for connection option "connect_timeout"',
            'invalid percent-encoded token: "«open%sesame»"',
            'invalid URI query parameter: "«sesame@db»"',
        ),
    ),
    "end of a password that PostgreSQL takes for a part of the host": Rule(
        "could not translate host name",
        rf' (?=\\*"[^\s"@]{{0,300}}@){QUOTED}',
        ('could not translate host name "«sesame@db»" to address', 'could not translate host name "db" to address'),
    ),
    "password with a space, in a URL that Go refuses": Rule(
        r'": net/url: invalid',
        r'[^\s/:"\\]{0,200}+:([^"]{1,300})@[^"@]{0,300}": net/url',
        ('parse "http://app:«open sesame»@db/x": net/url: invalid userinfo',),
        starts_after=b"://",
    ),
    "token as a URL's user": Rule(
        _URL_WITH_USER,
        r"([\w.~%-]{20,300}+|(?:(?<=http://)|(?<=https://))[\w.~%-]{8,19}+)(?::x-oauth-basic|:)?@",
        (
            "git+ssh://«0123456789abcdef0123»@git.example/x",
            "git::https://«k3yOfMine»@git.example/x",
            "ssh://ec2-user@bastion.example",
        ),
        starts_after=b"://",
    ),
    "password in a Go DSN": Rule(
        r"@(?:tcp|unix)\(", r"""([^\s"']{1,300}?)@(?:tcp|unix)\(""", ("root:«a@c»@tcp(db:3306)/app",), starts_after=b":"
    ),
    "password in SQL or PowerShell": Rule(
        r"(?i)identified (?:with \w+ )?by |ConvertTo-SecureString (?:-String )?",
        QUOTED,
        ("CREATE USER 'app' IDENTIFIED BY '«abc»' REQUIRE NONE", "ConvertTo-SecureString '«abc»' -AsPlainText"),
    ),
    "password of a login command": Rule(
        rf"{_WORD_START}(?:sshpass|(?:az|docker|podman|oc|registry) login) ",
        rf"{_ARGUMENTS}-p ?(?!-)(?:{QUOTED}|({WORD}))",
        (
            "sshpass -p '«a b»' ssh -p 22 host",
            "az login --service-principal -u ci -p «hunter2» --tenant acme",
            "docker login registry.example && mkdir -p out",
        ),
    ),
    "password of mysql": Rule(
        rf"{_WORD_START}mysql(?:dump|admin)? ",
        rf"{_ARGUMENTS}-u ?\S{{1,80}}+ {_ARGUMENTS}-p(?:{QUOTED}|({WORD}))",
        ("mysql -h db -uroot -p«hunter2» app", "terraform -chdir=stacks/mysql plan -parallelism=2"),
    ),
    "short name of a password in a Go dump": Rule(
        "[ {]P(?:ass|wd):", rf"{_NO_VALUE}(?:{QUOTED}|({WORD}))", ("{User:ci Pass:«hunter2» Host:db} Pass: 12",)
    ),
    "password of curl": Rule(
        r" (?:-u|--user) ", r"""['"]?[\w.@-]{1,100}+:([^\s"'\\]++)""", ("curl -u ci:«hunter2» https://api",)
    ),
    "value in a URL's query": Rule(
        r"[?&]|u0026",
        rf"""(?>amp;)?+(?!{_HARMLESS_PARAMETERS}=|{_AZURE_JOB})[\w.%$-]{{1,60}}+=(?!\d{{1,4}}\b|true\b|false\b)([^\s"'\\&]*[^\s"'\\&:,])""",
        (
            "https://ci/_build/results?buildId=123456&view=logs&j=12f1170f-54f2-53f3-20dd-22fc7dff55f9",
            "https://blob/x?sv=2022-11-02&sig=«abc%3D»&sp=r",
            'Get "https://api/x?api-version=2024-01-01&auth=«abc»&tagging=": EOF',
        ),
    ),
    "signature in a connection string": Rule(
        r"(?i);(?:sig|signature|key|code)=", r'([^\s"\\&;]++)', ("Endpoint=db;Key=«abc»;Name=app",)
    ),
    "AWS request signature": Rule("Signature=", r"([0-9a-f]{32,}+)", ("Signature=«" + "0a" * 32 + "»",)),
    "AWS key id": Rule(r"A[KS]IA", r"([A-Z0-9]{16})(?![A-Z0-9])", ("key AKIA«EXAMPLEEXAMPLE00» is off",)),
    "AWS secret key beside its id": Rule(
        r"A[KS]IA", r"[A-Z0-9]{16}[ :,\t]([\w/+]{40})(?![\w/+])", (f"ASIA«EXAMPLEEXAMPLE00»:«{'aB3/' * 10}»",)
    ),
    "AWS session token": Rule(
        r"IQoJb3JpZ2lu|F[wQ]oGZXIvYXdz", r"([\w/+=%]{20,}+)", ("IQoJb3JpZ2lu«X2VjEXAMPLEEXAMPLE/+00==»",)
    ),
    "token with a vendor's prefix": Rule(
        rf"{_WORD_START}(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|cbt|ptt|oas|sa)[-_]|xox[abeprs]-|xapp-|hv[sbr]\.|AIza|ya29\."
        r"|GOCSPX-|[sr]k_(?:live|test)_|do[opr]_v1_|npm_|pypi-|dckr_pat_|ATBB|ATATT|SG\.|glc_|dapi|NR[A-Z]{2}-|tskey-"
        r"|dp\.(?:st|pt|ct|sa)\.|sk-(?:proj|ant|svcacct|admin)-|k8s-aws-v1\.|AGE-SECRET-KEY-|GR1348941)",
        r"(?=[\w.-]{0,60}[A-Z\d])([\w.=/+-]{20,}+)",
        (
            "cloning with ghp_«EXAMPLEEXAMPLEEXAMPLE0»",
            "npm_registry_of_the_whole_team",
            *(f"{prefix}«EXAMPLEEXAMPLE000000»" for prefix in _MORE_PREFIXES.split()),
        ),
    ),
    "Terraform Cloud token": Rule(r"\.atlasv1\.", r"([\w=-]{20,}+)", ("owner.atlasv1.«EXAMPLEEXAMPLE000000»",)),
    "Azure client secret": Rule(r"\dQ~", r"([\w.~-]{30,}+)", ("abc8Q~«" + "EXAMPLE.~-" * 3 + "»",)),
    "chat webhook": Rule(
        r"hooks\.slack\.com/\w+/|webhook\.office\.com/|discord\.com/api/webhooks/",
        r"([\w/@-]{20,}+)",
        ("https://hooks.slack.com/services/«T0000/B0000/EXAMPLE00»",),
    ),
    "JWT": Rule(
        f"{_WORD_START}eyJ",
        r"([\w-]{8,2000}+\.[\w-]{2,}+(?>\.[\w-]++)*+)",
        ("id eyJ«hbGciOiJub25lIn0.eyJhIjoxfQ.c2ln» expired",),
    ),
    "base64 of a JSON document": Rule(
        rf"{_WORD_START}(?:eyJ|ewog|ewoJ)",
        r"([\w+/=-]{24,}+)(?!\.[\w-])",
        ("config eyJ«hdXRocyI6eyJhIjp7fX19AAAA==» is old",),
    ),
    "password hash": Rule(
        r"\$(?:2[abxy]?|[156y]|apr1|argon2(?:i|d|id)|scrypt|pbkdf2(?:-sha\d+)?)\$",
        r"([\w./$=,+-]{20,}+)",
        ('value: "$2a$«10$EXAMPLEEXAMPLEEXAMPLE./0»"', "root:$6$«salt$EXAMPLEEXAMPLE./0»:1"),
    ),
    "private key on one line": Rule(
        r"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----",
        r"((?>[\w+/=:,. ]++|\\++[nrtu/]|-(?!-))++)",
        (r'  key = "-----BEGIN RSA PRIVATE KEY-----«\nMIIabc\ndef==\n»-----END RSA PRIVATE KEY-----\n"',),
    ),
    "base64 of a PEM file": Rule("LS0tLS1CRUdJTi", r"([\w+/=]{20,}+)", ("LS0tLS1CRUdJTi«BQUklWQVRFIEtFWS0tLS0t»",)),
}

_TO_END_OF_STRING = r"((?>(?!\\n-{20})(?:[^\"\\\n]++|\\.))++)"

BODY_RULES = {
    "body in a field": Rule(
        BODY_KEY,
        rf'(?:\\*":|=)(?:{QUOTED}|(?<==)(\[body omitted[^\]\n]{{0,200}}\]|\S++))',
        (
            'tf_http_res_body="«{\\"pin\\": 1}»" tf_rpc=ReadResource',
            '{"http.request.body":"«a=1»","http.method":"PUT"}',
        ),
        mask=BODY_MASK,
    ),
    "body of an HTTP dump in a string": Rule(
        r"HTTP/[12](?:\.[01])?(?:\\[rn]| \d\d\d)",
        # Where another dump begins, its own trigger takes over. Else each of many would search all the headers below.
        rf'(?:(?!HTTP/[12](?:\.[01])?(?:\\r| \d\d\d|\\n(?!\\[rn])))[^"\\\n]|\\.){{0,16000}}?'
        rf"\\n(?:\\r)?\\n{_TO_END_OF_STRING}",
        (r'{"@message":"PUT / HTTP/1.1\r\nHost: api\r\n\r\n«{\"pin\": 1}»","@module":"provider"}',),
        mask=BODY_MASK,
    ),
}

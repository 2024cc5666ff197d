"""Where S3's credentials and endpoint come from. Every server is a mock on loopback."""

import datetime
import json
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.fleet import flush, shared_stats
from support.gatekeeper import Gatekeeper, Refusal

ROLE = "arn:aws:iam::123456789012:role/kernels"
PAGE = """<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
  <SessionToken>{Token}</SessionToken><SecretAccessKey>{SecretAccessKey}</SecretAccessKey>
  <Expiration>{Expiration}</Expiration><AccessKeyId>{AccessKeyId}</AccessKeyId>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""


class Issuer(BaseHTTPRequestHandler):
    """STS for a POST, and a container's agent for a GET. Each answer has a new key."""

    def issue(self, asked, form):
        server = self.server
        server.asked.append(asked)
        end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=server.life)
        keys = {"AccessKeyId": f"KEY{len(server.asked)}", "SecretAccessKey": "s3cr3t"}
        body = form(keys | {"Token": "session", "Expiration": end.isoformat()})
        self.send_response(403 if server.refuses else 200)
        self.end_headers()
        self.wfile.write(b"<Code>Denied</Code>s3cr3t" if server.refuses else body.encode())

    def do_GET(self):
        self.issue(self.headers["Authorization"], json.dumps)

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.issue(dict(urllib.parse.parse_qsl(form)), PAGE.format_map)

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Issuer) as server:
        server.asked, server.life, server.refuses = [], 3600, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bucket():
    with Gatekeeper(threading.Event()) as server:
        server.puts = []
        server.holds = lambda request: server.puts.append(request.headers)
        yield server


@pytest.fixture
def key_used(bucket, kernel):
    """Has the daemon write a new result, and returns the id of the key that signed it."""

    def write(daemon):
        daemon.compile(kernel())
        assert flush(daemon).problem == ""
        assert "s3cr3t" not in daemon.log
        return bucket.puts[-1]["Authorization"].split("Credential=")[1].split("/")[0]

    return write


@pytest.fixture
def start(member, bucket, issuer, tmp_path):
    """A daemon with this ~/.aws/config. The variables keep every request on loopback."""

    def start(config="", url="s3://bucket", encoding="utf-8", **env):
        (tmp_path / "config").write_text(config, encoding=encoding)
        if "endpoint_url" not in config:
            env = {"AWS_ENDPOINT_URL_S3": bucket.url, "AWS_ENDPOINT_URL_STS": issuer.url} | env
        env["https_proxy"] = "http://127.0.0.1:1"
        return member(url, env={"AWS_CONFIG_FILE": str(tmp_path / "config")} | env)

    return start


def test_a_web_identity_is_exchanged_once_and_again_before_it_expires(
    start, issuer, bucket, key_used, tmp_path
):
    token, issuer.life = tmp_path / "token", 4
    token.write_text("first+/=&\n")
    daemon = start(AWS_WEB_IDENTITY_TOKEN_FILE=str(token), AWS_ROLE_ARN=ROLE)
    assert key_used(daemon) == "KEY1"
    assert bucket.puts[-1]["x-amz-security-token"] == "session"
    wanted = {
        "Action": "AssumeRoleWithWebIdentity",
        "RoleArn": ROLE,
        "WebIdentityToken": "first+/=&",
    }
    assert wanted.items() <= issuer.asked[0].items()

    token.write_text("second")
    issuer.life = 3600
    time.sleep(2.1)
    renewed = key_used(daemon), key_used(daemon)
    assert renewed[-1] == f"KEY{len(issuer.asked)}" != "KEY1"
    assert [one["WebIdentityToken"] for one in issuer.asked].count("second") == 1


def test_a_container_agent_is_asked_with_its_token_and_past_any_proxy(
    start, issuer, key_used, tmp_path
):
    (tmp_path / "token").write_text("pod-token")
    daemon = start(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"http://localhost:{issuer.server_port}/v1/credentials",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=str(tmp_path / "token"),
        http_proxy="http://127.0.0.1:1",
        no_proxy="127.0.0.1",
    )
    assert [key_used(daemon), key_used(daemon), *issuer.asked] == ["KEY1", "KEY1", "pod-token"]


def test_credentials_that_cannot_be_renewed_serve_until_they_expire(start, issuer, key_used):
    issuer.life = 12
    daemon = start(AWS_CONTAINER_CREDENTIALS_FULL_URI=issuer.url)
    key_used(daemon)
    issuer.refuses = True
    time.sleep(6.1)
    assert key_used(daemon) == "KEY1"
    assert len(issuer.asked) > 1


def test_a_refused_identity_fails_no_compile_and_names_the_cause(start, issuer, kernel):
    issuer.refuses = True
    daemon = start(AWS_CONTAINER_CREDENTIALS_FULL_URI=issuer.url)
    assert daemon.compile(kernel()).image
    flush(daemon)
    assert "gave no credentials: HTTP status 403 Denied" in shared_stats(daemon).last_error
    assert "s3cr3t" not in daemon.log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_config_file_gives_the_endpoint_the_region_and_a_process(
    start, bucket, key_used, encoding
):
    keys = json.dumps({"Version": 1, "AccessKeyId": "FROMPROCESS", "SecretAccessKey": "s3cr3t"})
    lines = ["[default]", "region = wrong", "", "[profile  team]  # ours", "; endpoint_url = wrong"]
    lines += [
        "  Region = eu-west-3",
        f"  endpoint_url = {bucket.url}",
        f"  credential_process = echo '{keys}'",
    ]
    assert (
        key_used(start("\r\n".join(lines), encoding=encoding, AWS_PROFILE="team")) == "FROMPROCESS"
    )
    assert "/eu-west-3/s3/" in bucket.puts[-1]["Authorization"]


def test_credentials_may_take_longer_than_the_bucket_may(start, bucket, key_used):
    keys = json.dumps({"Version": 1, "AccessKeyId": "SLOW", "SecretAccessKey": "s3cr3t"})
    config = f"[DEFAULT]\nregion: eu-west-1\n[default]\ncredential_process: sleep 3; echo '{keys}'"
    daemon = start(config)
    assert (key_used(daemon), shared_stats(daemon).errors) == ("SLOW", 0)
    assert "/eu-west-1/s3/" in bucket.puts[-1]["Authorization"]


def test_a_profile_names_a_web_identity_and_an_endpoint_for_each_service(
    start, issuer, bucket, key_used, tmp_path
):
    (tmp_path / "token").write_text("token")
    config = f"""[default]
role_arn = {ROLE}
web_identity_token_file = {tmp_path}/token
endpoint_url = http://127.0.0.1:1
services = own
[services own]
s3 =
  endpoint_url = {bucket.url}
sts =
  endpoint_url = {issuer.url}
"""
    assert key_used(start(config)) == "KEY1"


@pytest.mark.parametrize(
    ("config", "env", "message"),
    [
        ("[default]\nrole_arn = r\nsource_profile = p", {}, "credential_process = aws configure"),
        ("[default]\nregion = eu-west-3 # Paris", {}, "the region 'eu-west-3 # Paris'"),
        ("", {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "needs AWS_ROLE_ARN"),
        ("", {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://127.localhost:1/"}, "must use https"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_at_the_start(start, config, env, message):
    with pytest.raises(RuntimeError, match=message):
        start(config, **env)


def test_for_google_a_write_depends_on_the_generation_and_has_no_header_of_amazons(
    start, bucket, key_used, pb
):
    def refuse_as_google(request):
        return (
            Refusal(400)
            if any(name.lower().startswith(("x-amz", "if-")) for name in request.headers)
            else None
        )

    bucket.refuses = refuse_as_google
    keys = {"AWS_ACCESS_KEY_ID": "GOOG1", "AWS_SECRET_ACCESS_KEY": "s3cr3t"}
    daemon = start(url="s3://bucket?dialect=google&region=auto", **keys)
    assert key_used(daemon) == "GOOG1"
    signature = bucket.puts[-1]["Authorization"]
    assert signature.startswith("GOOG4-HMAC-SHA256") and "/auto/storage/goog4_request" in signature
    assert "x-goog-if-generation-match" in signature

    for variant in "ab":
        key = pb.ArtifactKey(kind="k", name="n", hash="h", variant=variant)
        upload = pb.Artifact(key=key, files=[{"suffix": "txt", "data": b"x"}])
        list(daemon.stub.ArtifactStream(iter([pb.ArtifactRequest(upload=upload)])))
        flush(daemon)
    conditions = [put["x-goog-if-generation-match"] for put in bucket.puts]
    assert [one for one in conditions if one] == ["0", "0", "1"]

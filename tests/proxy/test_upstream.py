"""The connection to the provider: HTTP's odd corners, TLS, and a company's proxy."""

import ssl
import threading
import time
from base64 import b64encode

import pytest
import trustme

from tests.fakes.loopback import LoopbackServer, QuietHandler
from tests.proxy.canned import Canned
from tests.proxy.harness import Client

FINE = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}"
SIGNED_IN = f"Basic {b64encode(b'ann:p@ss').decode()}"


class Scripted(LoopbackServer):
    """Answers a request's head with these very bytes, and never reads its body."""

    def __init__(self, data, tls=None):
        super().__init__(_Handler)
        self.data, self.tls, self.heads, self.released = data, tls, [], threading.Event()


class _Handler(QuietHandler):
    def do_GET(self):
        self.server.heads.append((self.requestline, self.headers))
        self.wfile.write(self.server.data)
        self.close_connection = True

    def do_POST(self):
        self.do_GET()
        self.server.released.wait(30)

    def do_CONNECT(self):
        """A tunnel with the provider at its end."""
        self.server.heads.append((self.requestline, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.tls.wrap_socket(self.connection.dup(), server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)
        self.close_connection = True


@pytest.fixture
def certified(tmp_path, monkeypatch):
    """Makes a server's side of TLS for a name, under an authority that the system trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def context(name):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(tls)
        return tls

    return context


@pytest.fixture
def behind(monkeypatch):
    def company(server, credential="ann:p%40ss"):
        for scheme in "http", "https":
            monkeypatch.setenv(f"{scheme}_proxy", server.url.replace("//", f"//{credential}@"))
        monkeypatch.setenv("no_proxy", "localhost")

    return company


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + FINE, 200),
        (b"HTTP/1.0 200 OK\r\n\r\n{}", 200),
        (b"SSH-2.0-OpenSSH\r\n\r\n", 502),
        (b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n", 502),
        (b"", 502),
    ],
)
def test_an_answer_is_read_whatever_its_framing(proxy_to, data, status):
    with Scripted(data) as upstream:
        answer = Client(proxy_to(upstream.url)[0]).get("/v1/models")

    assert (answer.status, answer.json == {}) == (status, status == 200)


def test_a_connection_is_used_again_and_says_no_more_than_the_client(proxy_to):
    with Canned(lambda seen: (200, {}, b"{}")) as upstream:
        client = Client(proxy_to(upstream.url)[0])
        client.get("/v1/models"), client.fetch("POST", "/v1/cancel")

    first, second = upstream.seen
    assert first.connection is second.connection
    assert first.headers.keys() == {"host", "accept-encoding", "content-type", "authorization"}
    assert (second.headers["host"], second.headers["content-length"]) == (upstream.url.removeprefix("http://"), "0")


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("size", [200_000, 40_000_000])
def test_a_refusal_of_an_unread_body_is_relayed_and_its_connection_dropped(proxy_to, certified, scheme, size):
    upstream = Scripted(b"HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\n{}")
    if scheme == "https":
        upstream.socket = certified("127.0.0.1").wrap_socket(upstream.socket, server_side=True)
    with upstream:
        client = Client(proxy_to(upstream.url.replace("http", scheme))[0], seconds=10)
        assert client.fetch("POST", "/v1/files", bytes(size)).status == 413
        assert client.get("/v1/models").status == 413
        upstream.released.set()


@pytest.mark.parametrize(("method", "status", "attempts"), [("GET", 200, 2), ("POST", 502, 1)])
def test_only_what_is_safe_to_repeat_is_sent_again_when_a_kept_connection_closes(proxy_to, method, status, attempts):
    def answer(seen):
        if len(upstream.seen) == 2:
            raise ConnectionError
        return 200, {}, b"{}"

    with Canned(answer) as upstream:
        client = Client(proxy_to(upstream.url)[0])
        client.get("/v1/models")
        assert (client.fetch(method, "/v1/files").status, len(upstream.seen) - 1) == (status, attempts)


def test_the_time_of_an_upload_is_no_silence(proxy_to):
    with Canned(lambda seen: time.sleep(0.3) or (200, {}, b"{}")) as upstream:
        client = Client(proxy_to(upstream.url, silence_seconds=0.1)[0])
        assert client.fetch("POST", "/v1/files", bytes(3_000_000)).status == 200


@pytest.mark.parametrize(("name", "status"), [("127.0.0.1", 200), ("another.invalid", 502)])
def test_the_upstreams_certificate_is_checked(proxy_to, certified, name, status):
    upstream = Canned(lambda seen: (200, {}, seen.body[-2:]))
    upstream.socket = certified(name).wrap_socket(upstream.socket, server_side=True)
    with upstream:
        client = Client(proxy_to(upstream.url.replace("http", "https"))[0])
        answer = client.fetch("POST", "/v1/files", bytes(3_000_000) + b"{}")

    assert (answer.status, answer.json == {}, len(upstream.seen)) == (status, status == 200, status == 200)


def test_plain_http_goes_through_the_companys_proxy(proxy_to, behind):
    with Scripted(FINE) as company:
        behind(company)
        assert Client(proxy_to("http://provider.invalid:81")[0]).get("/v1/models?a=1").json == {}

    ((line, headers),) = company.heads
    assert line == "GET http://provider.invalid:81/v1/models?a=1 HTTP/1.1"
    assert (headers["host"], headers["proxy-authorization"]) == ("provider.invalid:81", SIGNED_IN)


def test_a_companys_proxy_may_take_a_token_alone(proxy_to, behind):
    with Scripted(FINE) as company:
        behind(company, ":token")
        Client(proxy_to("http://provider.invalid")[0]).get("/v1/models")

    assert company.heads[0][1]["proxy-authorization"] == f"Basic {b64encode(b':token').decode()}"


def test_a_malformed_proxy_setting_is_named_and_not_quoted(proxy_to, behind):
    with Scripted(FINE) as company:
        behind(company, "ann:se/cret")
        answer = Client(proxy_to("http://provider.invalid")[0]).get("/v1/models")

    assert (answer.status, b"HTTP_PROXY" in answer.data, b"cret" in answer.data) == (502, True, False)


def test_https_is_tunnelled_and_each_side_sees_only_its_own_credential(proxy_to, behind, certified):
    with Scripted(FINE, certified("provider.invalid")) as company:
        behind(company)
        assert Client(proxy_to("https://provider.invalid")[0], key="k").get("/v1/models").json == {}

    assert [(line, headers["proxy-authorization"], headers["authorization"]) for line, headers in company.heads] == [
        ("CONNECT provider.invalid:443 HTTP/1.1", SIGNED_IN, None),
        ("GET /v1/models HTTP/1.1", None, "Bearer k"),
    ]

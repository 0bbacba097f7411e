import base64
import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.core.estimate import weigh

CODE = """\
def total(items, rate=0.2):
    if not items:
        return None
    return sum(i.price for i in items) * rate
"""
DIGESTS = [hashlib.sha256(bytes([n])).digest() for n in range(20)]
SAMPLES = {
    "prose": "The tide goes out twice a day, and what it leaves on the sand tells you where the water has been. " * 9,
    "code": CODE * 9,
    "numbered": "".join(f"{n:6}\t{line}\n" for n, line in enumerate((CODE * 9).splitlines(), 1)),
    "log": "".join(f"2026-03-{n + 1:02} 10:{n:02}:07 INFO worker[{n * 37}] finished in {n}ms\n" for n in range(20)),
    "json": json.dumps([{"id": n, "name": "widget", "tags": ["new", "blue"], "sold": False} for n in range(20)]),
    "paths": "".join(f"src/app/components/{name}/index.test.tsx\n" for name in ("Button", "Table", "NavBar") * 7),
    "hashes": "\n".join(digest.hex() for digest in DIGESTS),
    "base64": base64.b64encode(b"".join(DIGESTS)).decode(),
    "chinese": "潮水每天退去两次，留在沙滩上的痕迹告诉我们海水到过哪里。请先阅读文件，然后修改配置并运行测试。" * 9,
}
O200K_TOKENS = {
    "prose": 208,
    "code": 288,
    "numbered": 396,
    "log": 460,
    "json": 521,
    "paths": 196,
    "hashes": 748,
    "base64": 583,
    "chinese": 324,
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_one_ratio_fits_every_kind_of_text(kind):
    assert 0.8 * weigh(SAMPLES[kind]) == pytest.approx(O200K_TOKENS[kind], rel=0.35)


def test_nothing_weighs_nothing():
    assert weigh("") == 0


@settings(derandomize=True, max_examples=60)
@given(st.text(st.characters(), min_size=1), st.text(st.characters() | st.just("\ud83d"), min_size=1))
def test_more_text_weighs_more_and_joining_adds_nothing(head, tail):
    assert 0 < weigh(head) < weigh(head + tail) <= weigh(head) + weigh(tail) + 1e-9

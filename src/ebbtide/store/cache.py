"""The texts searched most recently, so that a second search reads nothing."""

import threading
from collections import OrderedDict
from collections.abc import Mapping

_CAPACITY = 48 * 2**20


class TextCache:
    def __init__(self) -> None:
        self._texts: OrderedDict[tuple[str, int], bytes] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def find(self, checksums: Mapping[str, int]) -> dict[str, bytes]:
        with self._lock:
            return {key[0]: data for key in checksums.items() if (data := self._texts.get(key)) is not None}

    def keep(self, texts: Mapping[str, bytes], checksums: Mapping[str, int]) -> None:
        with self._lock:
            for ref, data in texts.items():
                key = ref, checksums[ref]
                self._size += len(data) - len(self._texts.pop(key, b""))
                self._texts[key] = data
            while self._size > _CAPACITY:
                self._size -= len(self._texts.popitem(last=False)[1])

    def clear(self) -> None:
        with self._lock:
            self._texts.clear()
            self._size = 0

"""python -m bench.proxy.upstream PORT: takes in a request, and streams a short answer in Anthropic's format."""

import asyncio
import json
import re
import sys

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"


def frame(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


EVENTS = b"".join(
    [
        frame("message_start", message={"role": "assistant", "content": [], "usage": {"input_tokens": "%d"}}),
        frame("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *[frame("content_block_delta", index=0, delta={"type": "text_delta", "text": "Some words. "})] * 10,
        frame("content_block_stop", index=0),
        frame("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 30}),
        frame("message_stop"),
    ]
).replace(b'"%d"', b"%d")


class Upstream(asyncio.BufferedProtocol):
    buffer = memoryview(bytearray(2**20))

    def connection_made(self, transport):
        self.transport, self.head, self.missing = transport, b"", None

    def get_buffer(self, hint):
        return self.buffer

    def buffer_updated(self, size):
        if self.missing is None:
            seen = len(self.head)
            self.head += self.buffer[: min(size, 4_096)]
            if (end := self.head.find(b"\r\n\r\n")) < 0:
                return
            declared = re.search(rb"(?i)content-length: (\d+)", self.head[:end])
            self.length = self.missing = int(declared[1]) if declared else 0
            size -= end + 4 - seen
        self.missing -= size
        if self.missing == 0:
            events = EVENTS % (self.length // 4)
            answer = b"%s%x\r\n%s\r\n0\r\n\r\n" % (HEAD, len(events), events)
            self.transport.write(answer if self.head.startswith(b"POST") else NOT_FOUND)
            self.head, self.missing = b"", None


async def serve(port):
    server = await asyncio.get_running_loop().create_server(Upstream, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))

"""The conversations, and the provider that judges what arrives of them."""

import re
from collections import Counter

from ebbtide.errors import RecallError
from tests.fakes import DIALECTS, FakeProvider, Host, tool_loop
from tests.fakes.host import output_of

TENANTS = {f"tenant{number}": f"{number:016}" for number in range(7)}
ATTEMPT_HEADER = "x-soak-attempt"
_MARK = re.compile(r"belongs-to-(\d+)-alone")
_REF = re.compile(r'(?:ref="|^)([a-z2-7]{16})["\t]', re.MULTILINE)


class Conversation:
    """All open with the same words. From the first result on, each carries its own mark."""

    def __init__(self, number):
        self.number, self.dialect = number, DIALECTS[number % len(DIALECTS)]
        self.tenant = list(TENANTS)[number % len(TENANTS)]
        tools = ("bash", "ebbtide_recall", "ebbtide_search")
        self.host = Host(self.dialect, tools=tools, thinking=number % 3 == 0).say("Go through the steps.")
        self.results, self.refs, self.last, self.rewrites = [], set(), None, 0

    def take(self, exchange):
        prompt = exchange.prompt
        if self.last and not prompt.extends(self.last):
            self.rewrites += 1
        self.last = prompt
        self.refs.update(_REF.findall(prompt.text))
        self.host.take(exchange.response, self._run_tool)
        if len(self.results) % 97 == 0:
            self.host.say(f"Carry on: this work belongs-to-{self.number}-alone.")

    def _run_tool(self, call):
        lines = 600 if len(self.results) % 150 == 75 else 4 + len(self.results) % 7
        self.results.append(f"This belongs-to-{self.number}-alone.\n{output_of(call, lines)}")
        return self.results[-1]

    def is_crossed(self, text):
        return bool(set(_MARK.findall(text)) - {str(self.number)})

    def audit(self, store):
        """Recall each ref that the model was shown, and each that those list. Count the refs and the faults."""
        found, waiting, texts = Counter(), list(self.refs), {}
        while waiting:
            if (ref := waiting.pop()) not in texts:
                try:
                    texts[ref] = store.get(self.tenant, ref)
                except RecallError:
                    texts[ref] = ""
                    found["refs that cannot be recalled"] += 1
                waiting += _REF.findall(texts[ref])
        everything = "\n".join([self.last.text, *texts.values()])
        found["crossed conversations"] += self.is_crossed(everything)
        found["results neither in view nor recalled"] += sum(text not in everything for text in self.results[:-1])
        return len(texts), found


class Referee(FakeProvider):
    def __init__(self, conversations, window):
        super().__init__(agent=tool_loop(10**9), window=window)
        self._conversations = conversations
        self.answered, self.findings, self.summaries_written = {}, Counter(), 0

    def exchange(self, *arguments):
        exchange = super().exchange(*arguments)
        self.exchanges.clear()
        attempt = exchange.headers[ATTEMPT_HEADER]
        if exchange.error:
            self.findings[f"{'invalid' if exchange.error.kind == 'invalid' else 'oversized'} requests"] += 1
            print(f"Refused, in attempt {attempt}: {exchange.error}", flush=True)
            return exchange
        if self._conversations[int(attempt.split()[0])].is_crossed(exchange.prompt.text):
            self.findings["crossed conversations"] += 1
        if exchange.is_summary:
            self.summaries_written += 1
        else:
            self.answered[attempt] = exchange
        return exchange

"""A loopback server with the habits and faults of the real providers."""

import threading

from uqlit.models.hosted.mock_server import MockServer, saying

OWNERS = {"openai": "system", "vllm": "vllm", "llama.cpp": "llamacpp", "ollama": "library", "other": "me"}
OPENAI_FIELDS = {
    "model",
    "messages",
    "max_completion_tokens",
    "seed",
    "temperature",
    "logprobs",
    "top_logprobs",
}
ANSWERS = {"It| was| Charles| Darwin|.": 0.6, "It| was| Alfred| Wallace|.": 0.25, "Darwin|.": 0.15}


def error(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


def replies(chat):
    """Answers the question about Darwin, rates pairs, and reads reviews by a hash of their words."""
    last = chat[-1]["content"]
    if "Rate their agreement" in last:
        return spoken(last, "Rating:", {"1": 0.5, "2": 0.25, "3": 0.1, "4": 0.1, "5": 0.05})
    if "broke off" in last:
        return ANSWERS  # starts again from the beginning, as chat models do
    if "Text: " in last:
        p = 0.1 + 0.8 * (sum(last.split("Text: ")[1].split("\n")[0].encode()) % 9) / 8
        return {"positive": p, "negative": 1 - p}
    return ANSWERS


def spoken(message, beginning, labels):
    return labels if "Write only" in message else {f"{beginning}| |{k}": p for k, p in labels.items()}


class Provider(MockServer):
    """`fault(request, number)` may answer in the model's place, and `edit(choice)` may change its reply."""

    def __init__(self, kind="openai", model=replies, fault=None, edit=None, echo=False, latency=0):
        super().__init__(saying(model), OWNERS[kind], latency)
        self.kind, self.fault, self.edit, self.echo = kind, fault, edit, echo
        self.extra_headers = {"retry-after-ms": "1"}
        self.keys, self.count, self.busy, self.most_busy, self.lock = set(), 0, 0, 0, threading.Lock()

    def handle_error(self, request, address):
        """A client that was killed is no error of ours."""

    def respond(self, request, authorization):
        with self.lock:
            self.keys.add(authorization)
            self.count, self.busy = (number := self.count + 1), self.busy + 1
            self.most_busy = max(self.most_busy, self.busy)
        try:
            return (self.fault and self.fault(request, number)) or self.reply(request, authorization)
        finally:
            with self.lock:
                self.busy -= 1

    def reply(self, request, authorization):
        if self.kind == "openai" and (unknown := set(request) - OPENAI_FIELDS):
            return error(400, f"Unrecognized request argument supplied: {min(unknown)}")
        if self.kind == "ollama" and "max_tokens" not in request:
            return error(400, "no limit that this server knows")
        status, response = super().respond(request, authorization)
        choice = response["choices"][0]
        if self.echo and request.get("continue_final_message"):
            choice["message"]["content"] = request["messages"][-1]["content"] + choice["message"]["content"]
        if self.edit:
            self.edit(choice)
        return status, response

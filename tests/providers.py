"""A loopback server with the habits and faults of the real providers."""

import threading

from uqlit.models.hosted.mock_server import MockServer, saying

OWNERS = {"openai": "system", "vllm": "vllm", "llama.cpp": "llamacpp", "ollama": "library", "other": "me"}
OPENAI_FIELDS = {
    "model",
    "messages",
    "max_completion_tokens",
    "seed",
    "n",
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


def rejecting(field, message, status=400):
    """A fault: any request that has `field` is turned down."""
    return lambda request, _: field in request and error(status, message)


def ending(finish, content=None, **fields):
    """An edit: the reply ends like this, and has no log-probabilities."""
    return lambda choice: choice.update(
        finish_reason=finish, message={"content": content, **fields}, logprobs=None
    )


def thinking_apart(choice):
    """An edit: thinking moves to a field of its own and its tokens stay listed, as with vLLM's parsers."""
    thinking, _, reply = choice["message"]["content"].removeprefix("<think>").partition("</think>")
    choice["message"].update(reasoning=thinking, content=reply.lstrip() or None)


def list_the_stop_token(choice, name):
    """The toy models end with an empty token, as llama.cpp does. vLLM shows it as `name`."""
    for step in choice["logprobs"]["content"]:
        for entry in [step, *step["top_logprobs"]]:
            if not entry["token"]:
                entry.update(token=name, bytes=list(name.encode()))


class Provider(MockServer):
    """`fault(request, number)` may answer in the model's place, and `edit(choice)` may change each reply.

    `echo` repeats a begun reply, as llama.cpp 9222 does. `trims` strips its end, as the chat templates of
    Llama 3.1, Gemma 3 and Qwen3.5 do. `restarts` ignores it, as vLLM does for gpt-oss.
    """

    slots = 4  # llama.cpp's default

    def __init__(
        self,
        kind="openai",
        model=replies,
        fault=None,
        edit=None,
        echo=False,
        latency=0,
        trims=False,
        restarts=False,
    ):
        super().__init__(saying(model), OWNERS[kind], latency)
        self.kind, self.fault, self.edit, self.echo = kind, fault, edit, echo
        self.trims, self.restarts = trims, restarts
        self.served = []  # the requests that reached the model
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
        if self.kind == "llama.cpp" and request.get("n", 1) > self.slots:
            return error(400, "n_cmpl is above the number of slots", 400)
        self.served.append(request)
        status, response = super().respond(self.as_understood(request), authorization)
        for choice in response["choices"]:
            self.finish(choice, request)
        return status, response

    def as_understood(self, request):
        understood = dict(request)
        if self.kind == "ollama":
            understood.pop("n", None)
        if request.get("continue_final_message"):
            *chat, begun = request["messages"]
            if self.restarts:
                understood.update(messages=chat, continue_final_message=False)
            elif self.trims:
                understood["messages"] = [*chat, {**begun, "content": begun["content"].strip()}]
        return understood

    def finish(self, choice, request):
        if choice["logprobs"] and self.kind == "vllm":
            list_the_stop_token(choice, "<|im_end|>")
        if choice["logprobs"] and self.kind in ("openai", "ollama") and choice["finish_reason"] == "stop":
            choice["logprobs"]["content"].pop()
        if self.echo and request.get("continue_final_message"):
            choice["message"]["content"] = request["messages"][-1]["content"] + choice["message"]["content"]
        if self.edit:
            self.edit(choice)

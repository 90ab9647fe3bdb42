"""The models of the contract in test_families.py, which nbs/reference/models.ipynb lists.

The templates are model-written. Each has one habit of a family's own, and none of its text.
"""

from typing import NamedTuple


class Template(NamedTuple):
    habit: str
    jinja: str
    expected: str  # the prompt up to the answer, written out
    space: str = ""  # between that and the answer


def turns(reply="{{ m.content }}", new_turn="", head=""):
    return (
        head + "{% for m in messages %}<|start|>{{ m.role }}\n"
        "{% if m.role == 'assistant' %}" + reply + "{% else %}{{ m.content }}{% endif %}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n" + new_turn + "{% endif %}"
    )


TURN = "<|start|>user\n{question}<|end|><|start|>assistant\n"
IN_TURNS = (
    "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
    "{{ raise_exception('Take turns.') }}{% endif %}{% endfor %}"
)
IF_OFF = "{% if enable_thinking is false %}"
PLAIN = Template("plain turns", turns(), TURN)
DATED = Template(
    "prints the date",
    turns("{{ m.content | trim }}", head="{{ strftime_now('%d %b %Y') }}"),
    "01 Jan 2026" + TURN,
)
THINKING = Template(
    "opens a thought", turns("{{ m.content.split('</think>')[-1] }}", new_turn="<think>\n"), TURN
)
SWITCH = Template(
    "can switch thinking off",
    turns("<think></think>{{ m.content }}", IF_OFF + "<think></think>{% else %}<think>{% endif %}"),
    TURN + "<think></think>",
)
EMPTY_THOUGHT = Template(
    "writes an empty thought",
    turns("{{ m.content | trim }}", IF_OFF + "<|start|>mind<|end|>{% endif %}"),
    TURN + "<|start|>mind<|end|>",
)
ALWAYS_THINKING = Template(
    "always thinks", turns("<think>\n{{ m.content }}", "<think>\n"), TURN + "<think>\n\n</think>\n\n"
)
CHANNEL = Template(
    "names a channel, prints the date",
    turns("final<|start|>{{ m.content }}", head="{{ strftime_now('%Y-%m-%d') }}"),
    "2026-01-01" + TURN + "final<|start|>",
)
STRICT = Template("refuses a system message", turns("{{ m.content | trim }}", head=IN_TURNS), TURN)
BRACKETS = Template(
    "puts the system message last",
    "{% for m in messages %}{% if m.role == 'user' %}<|start|>"
    "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }} {% endif %}"
    "{{ m.content }}<|start|>{% elif m.role == 'assistant' %} {{ m.content | trim }}<|end|>{% endif %}"
    "{% endfor %}",
    "<|start|>{question}<|start|>",
    space=" ",
)
CLOSING = Template(
    "ends a finished chat", turns() + "{% if not add_generation_prompt %}<|end|>{% endif %}", TURN
)


class Family(NamedTuple):
    name: str
    kind: str  # the `model_type` in transformers
    template: Template = PLAIN
    tree: bool = False  # does it share work through the prefix tree?
    bits: int = 0  # quantised by bitsandbytes
    adapter: dict | None = None  # the settings of a LoRA adapter on it, in a folder of its own


ON_OUTPUT = {"target_modules": ["q_proj", "v_proj", "lm_head"]}
SUPPORTED = [
    Family("Llama 3", "llama", DATED, tree=True),
    Family("DeepSeek-R1, distilled", "qwen2", THINKING, tree=True),
    Family("Qwen3", "qwen3", SWITCH, tree=True),
    Family("Qwen3.5", "qwen3_5", SWITCH),
    Family("Qwen4", "qwen4_text", SWITCH),
    Family("Qwen2.5-VL", "qwen2_5_vl"),
    Family("Qwen3-VL", "qwen3_vl"),
    Family("Gemma 3, text only", "gemma3_text", STRICT, tree=True),
    Family("Gemma 3", "gemma3", STRICT),
    Family("Gemma 3n, text only", "gemma3n_text", STRICT),
    Family("Gemma 4", "gemma4", EMPTY_THOUGHT),
    Family("Mistral 7B", "mistral", BRACKETS, tree=True),
    Family("Mistral 3", "mistral3", BRACKETS),
    Family("Phi-3, Phi-4", "phi3", CLOSING),
    Family("gpt-oss", "gpt_oss", CHANNEL),
    Family("Nemotron-H, a Mamba hybrid", "nemotron_h", ALWAYS_THINKING),
    Family("Mamba2", "mamba2"),
    Family("Llama in 4 bits", "llama", tree=True, bits=4),
    Family("An adapter on Llama", "llama", THINKING, tree=True, adapter=ON_OUTPUT),
    Family("An adapter on 4 bits", "llama", tree=True, bits=4, adapter=ON_OUTPUT),
    Family("An adapter on Qwen3.5", "qwen3_5", SWITCH, adapter={"target_modules": ["q_proj", "up_proj"]}),
]


class Refusal(NamedTuple):
    name: str
    kind: str
    settings: dict  # of its configuration
    cause: str  # part of the message


REFUSED = [
    Refusal("BERT", "bert", {}, "is an encoder"),
    Refusal("EmbeddingGemma", "gemma3_text", {"use_bidirectional_attention": True}, "is an encoder"),
    Refusal(
        "AWQ, without its package",
        "llama",
        {"quantization_config": {"quant_method": "awq", "bits": 4}},
        "requires gptqmodel",
    ),
    Refusal(
        "GPTQ, without its packages",
        "llama",
        {"quantization_config": {"quant_method": "gptq", "bits": 4}},
        "requires optimum",
    ),
]

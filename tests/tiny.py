"""Tiny random models with a tokenizer trained on the bundled sample. Nothing is downloaded."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

import uqlit
from uqlit.models.local.model import LocalModel

CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
DECODER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 1024,
    "initializer_range": 0.2,  # large enough for the output to depend on the text
}
SHAPES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2},
    "t5": {
        "d_model": 32,
        "d_ff": 64,
        "d_kv": 8,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    },
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4},
}
IDS = {"vocab_size": 600, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WINDOW = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
PER_LAYER = {"vocab_size_per_layer_input": 600, "hidden_size_per_layer_input": 8}
MAMBA = {"n_groups": 1, "chunk_size": 16}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
ROPE_3D = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
QWEN_VISION = {"depth": 3, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 5, "num_attention_heads": 2}
# What some families need beside DECODER.
EXTRAS = {
    "gemma3": WINDOW,
    "gemma3n_text": {
        **WINDOW,
        **PER_LAYER,
        "num_kv_shared_layers": 0,
        "laurel_rank": 4,
        "activation_sparsity_pattern": [0.0, 0.0],
    },
    "gemma4": {**WINDOW, **PER_LAYER, "global_head_dim": 8},
    "gpt_oss": {**WINDOW, "num_local_experts": 2, "num_experts_per_tok": 1},
    "mamba2": {**MAMBA, "num_heads": 8, "state_size": 4},
    "mistral3": {"model_type": "mistral"},
    "nemotron_h": {
        **MAMBA,
        "layers_block_type": ["attention", "mamba"],
        "mamba_num_heads": 8,
        "mamba_head_dim": 8,
        "ssm_state_size": 4,
    },
    "qwen2_5_vl": ROPE_3D,
    "qwen3_vl": ROPE_3D,
    "qwen3_5": LINEAR,
    "qwen4_text": {**LINEAR, "hc_lowrank": 4, "indexer_n_heads": 2, "indexer_head_dim": 8},
}
# The part that reads images, of the families that have one.
EYES = {
    "gemma3": {**VISION, "image_size": 32, "patch_size": 2},
    "gemma4": {**VISION, "num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
    "mistral3": {**VISION, "model_type": "pixtral", "head_dim": 8, "image_size": 28},
    "qwen2_5_vl": QWEN_VISION,
    "qwen3_vl": {**QWEN_VISION, "deepstack_visual_indexes": [0], "num_position_embeddings": 4},
    "qwen3_5": {**QWEN_VISION, "num_position_embeddings": 4},
}


@cache
def _vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    task = uqlit.Task(["negative", "positive"])
    task_texts = task.prompts + task.answer + [" negative positive"]
    corpus = list(uqlit.load_sample().text) + task_texts * 20
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<pad>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer.to_str()


def tiny_tokenizer(chat=True):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()),
        pad_token="<pad>",
        eos_token="<|end|>",
        chat_template=CHAT if chat else None,
        model_max_length=1024,
    )


def tiny_config(kind, **overrides):
    text = {**SHAPES.get(kind, DECODER), **IDS, **EXTRAS.get(kind, {}), **overrides}
    if kind in EYES:
        return AutoConfig.for_model(kind, text_config=text, vision_config=dict(EYES[kind]))
    return AutoConfig.for_model(kind, **text)


def tiny_net(kind="llama", seed=0, **overrides):
    config = tiny_config(kind, **overrides)
    torch.manual_seed(seed)
    if kind in EYES:
        return AutoModelForImageTextToText.from_config(config).eval()
    model_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    return model_class.from_config(config).eval()


def tiny_model(kind="llama", seed=0, **overrides):
    return LocalModel(tiny_net(kind, seed, **overrides), tiny_tokenizer(chat=kind not in SHAPES))


def save_model(model, folder):
    model.net.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder

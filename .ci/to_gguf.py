"""Convert a SmolLM2 model to float32 GGUF, for the test server.

Usage: to_gguf.py HUB_ID FILE
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(
        config["hidden_size"] // config["num_attention_heads"]
    )
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    vocabulary = sorted(
        tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get
    )
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_add_bos_token(False)
    kinds = [
        gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL
        for i in range(len(vocabulary))
    ]
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(
        writer
    )  # merges, special ids, chat template


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    for name, tensor in load_file(folder / "model.safetensors").items():
        weight = tensor.float().numpy()
        if heads := rotated.get(
            name.split(".")[-2]
        ):  # transformers rotates halves; llama.cpp, neighbours
            weight = (
                weight.reshape(heads, 2, -1, weight.shape[1])
                .swapaxes(1, 2)
                .reshape(weight.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)


def main(hub_id: str, out: str) -> None:
    files = [
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "model.safetensors",
    ]
    folder = Path(snapshot_download(hub_id, allow_patterns=files))
    config = json.loads((folder / "config.json").read_text("utf-8"))
    writer = gguf.GGUFWriter(out, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])

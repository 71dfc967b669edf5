"""llama.cpp as a peer for decoding.py. It needs the packages llama-cpp-python and gguf."""

import json
import statistics
import time
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

FORMATS = {
    "F32": llama_cpp.LLAMA_FTYPE_ALL_F32,
    "Q8_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0,
    "Q4_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0,
}
CONTEXT = 512


def write_float_model(repository: str, path: Path) -> None:
    """For timing only: it has no vocabulary, and its rotary pairs keep the checkpoint's order."""
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(hf_hub_download(repository, "model.safetensors")).items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_models(repository: str, folder: Path) -> dict[str, Path]:
    paths = {name: folder / f"{name}.gguf" for name in FORMATS}
    for name, path in paths.items():
        if path.exists():
            continue
        if name == "F32":
            write_float_model(repository, path)
            continue
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = FORMATS[name]
        if llama_cpp.llama_model_quantize(bytes(paths["F32"]), bytes(path), options):
            raise RuntimeError(f"llama.cpp cannot write {path}")
    return paths


class Llama:
    """One thread, through the C interface, so that no sampling or copying of logits is timed."""

    def __init__(self, path: Path) -> None:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = CONTEXT, 1, 1
        model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        self.context = llama_cpp.llama_init_from_model(model, options)

    def decode_ms(self, count: int) -> float:
        tokens = (llama_cpp.llama_token * count)(*np.arange(100, 100 + count))
        start = time.perf_counter()
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(tokens, count)):
            raise RuntimeError("llama.cpp cannot decode")
        return (time.perf_counter() - start) * 1e3

    def times(self, prompt: int, past: int, steps: int) -> tuple[float, float]:
        """The milliseconds for a token after `past`, and for the first `prompt` of those."""
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
        prompt_ms = self.decode_ms(prompt)
        self.decode_ms(past - prompt)
        return statistics.median(self.decode_ms(1) for _ in range(steps)), prompt_ms

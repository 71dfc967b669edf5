#!/usr/bin/env python3
"""Write tiny language models with past keys and values, in the ONNX test layout.

    decoders.py OUT_DIR [NAME ...]

Most are transformers' own classes with random weights, as each of PyTorch's exporters writes them.
The data sets follow each other: a prompt of three tokens, then one token, then two. The expected
outputs are PyTorch's, and for `grouped_query_operator` ONNX Runtime's.

The name `smollm2` instead downloads SmolLM2-135M, and writes it for bench/decoding.py.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from casekit import Arrays, export, f32, i64, parse, write

LAYERS, HEADS, WIDTH, WORDS = 2, 4, 4, 20
STEPS = (3, 1, 2)


class WithPast(torch.nn.Module):
    """Takes the inputs that `names` lists, then each layer's past keys and values."""

    def __init__(self, net: torch.nn.Module, names: list[str], **options: int) -> None:
        super().__init__()
        self.net, self.names, self.options = net, names, options

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        past = inputs[len(self.names) :]
        for n in range(len(past) // 2):
            cache.update(past[2 * n][:, :, :0], past[2 * n + 1][:, :, :0], n)
            cache.layers[n].keys, cache.layers[n].values = past[2 * n], past[2 * n + 1]
        given = dict(zip(self.names, inputs, strict=False))
        logits = self.net(**given, **self.options, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def gpt2(attention: str) -> torch.nn.Module:
    config = transformers.GPT2Config(
        vocab_size=WORDS, n_positions=64, n_embd=HEADS * WIDTH, n_layer=LAYERS, n_head=HEADS
    )
    config.n_inner, config.initializer_range = 8, 0.3
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def llama(attention: str) -> torch.nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=WORDS,
        hidden_size=HEADS * WIDTH,
        intermediate_size=8,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        num_key_value_heads=2,
        initializer_range=0.3,
    )
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def data_sets(net: WithPast, batch: int) -> list[list[list[torch.Tensor]]]:
    groups = getattr(net.net.config, "num_key_value_heads", HEADS)
    past = [torch.zeros(batch, groups, 0, WIDTH)] * (2 * LAYERS)
    mask = torch.ones(batch, sum(STEPS), dtype=torch.int64)
    mask[1:, 1] = 0
    sets = []
    for tokens in STEPS:
        done = past[0].shape[2]
        named = {
            "input_ids": torch.randint(WORDS, (batch, tokens)),
            "attention_mask": mask[:, : done + tokens].clone(),
            "position_ids": torch.arange(done, done + tokens).repeat(batch, 1),
        }
        inputs = [named[name] for name in net.names] + past
        sets.append([inputs, list(net(*inputs))])
        past = sets[-1][1][1:]
    return sets


def cache_names(layers: int) -> list[str]:
    return [f"{n}.{part}" for n in range(layers) for part in ("key", "value")]


def exported(net: WithPast, inputs: list[torch.Tensor], opset: int | None) -> onnx.ModelProto:
    """By the TorchScript exporter, unless an opset is given."""
    caches = cache_names(net.net.config.num_hidden_layers)
    axes = {n: {0: "batch", 1: "total" if n == "attention_mask" else "tokens"} for n in net.names}
    axes |= {f"past_key_values.{cache}": {0: "batch", 2: "past"} for cache in caches}
    names: dict[str, Any] = {
        "input_names": list(axes),
        "output_names": ["logits", *(f"present.{cache}" for cache in caches)],
    }
    if opset is None:
        return export(net, inputs, dynamic_axes=axes, **names)
    shapes = tuple(dict.fromkeys(open, torch.export.Dim.DYNAMIC) for open in axes.values())
    model = torch.onnx.export(
        net, tuple(inputs), dynamic_shapes=(shapes,), opset_version=opset, verbose=False, **names
    ).model_proto
    graph = model.graph
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    return model


def write_grouped_query_operator(folder: Path) -> None:
    """With the lengths taken from the mask, as ONNX Runtime's model builder writes it."""
    dice, width = np.random.default_rng(0), 16
    caches = cache_names(LAYERS)
    pasts = "".join(f', float[batch, 1, past, {width}] "past_key_values.{c}"' for c in caches)
    presents = "".join(f', float[batch, 1, total, {width}] "present.{c}"' for c in caches)
    layers = "".join(
        f"""packed{n} = MatMul(x{n}, w)
        x{n + 1}, "present.{n}.key", "present.{n}.value" = com.microsoft.GroupQueryAttention
          <num_heads = 2, kv_num_heads = 1, do_rotary = 1> (packed{n}, "", "",
          "past_key_values.{n}.key", "past_key_values.{n}.value", last, whole, cosines, sines)
        """
        for n in range(LAYERS)
    )
    angles = np.outer(np.arange(16), 0.5 ** np.arange(width // 2))
    model = parse(
        f"""(int64[batch, tokens] input_ids, int64[batch, total] attention_mask{pasts})
        => (float[batch, tokens, {2 * width}] logits{presents}) {{
          lengths = ReduceSum<keepdims = 0>(attention_mask, axes)
          less = Sub(lengths, one)
          last = Cast<to = 6>(less)
          shape = Shape(attention_mask)
          extent = Gather(shape, one)
          whole = Cast<to = 6>(extent)
          x0 = Gather(table, input_ids)
          {layers}
          logits = Identity(x{LAYERS})
        }}""",
        table=f32(dice.standard_normal((WORDS, 2 * width))),
        w=f32(dice.standard_normal((2 * width, 4 * width)) / 5),
        cosines=f32(np.cos(angles)),
        sines=f32(np.sin(angles)),
        axes=i64([1]),
        one=i64(1),
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [given.name for given in model.graph.input]
    past: Arrays = [np.zeros((1, 1, 0, width), np.float32)] * len(caches)
    sets: list[list[Arrays]] = []
    for tokens in STEPS:
        mask = i64(np.ones((1, past[0].shape[2] + tokens)))
        inputs = [i64(dice.integers(WORDS, size=(1, tokens))), mask, *past]
        sets.append([inputs, session.run(None, dict(zip(names, inputs, strict=True)))])
        past = sets[-1][1][1:]
    write(folder, model, *sets)


def write_smollm2(folder: Path) -> None:
    """Data set 0 is one token after 256, and data set 1 a prompt of 128."""
    whole = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32, attn_implementation="eager"
    )
    net, config = WithPast(whole, ["input_ids"], logits_to_keep=1).eval(), whole.config
    empty = [torch.zeros(1, config.num_key_value_heads, 0, config.head_dim)]
    empty *= 2 * config.num_hidden_layers
    text = torch.randint(100, 20000, (1, 257), generator=torch.Generator().manual_seed(0))
    step, prompt = [text[:, 256:], *net(text[:, :256], *empty)[1:]], [text[:, :128], *empty]
    sets = [[[t.numpy() for t in group] for group in (x, net(*x))] for x in (step, prompt)]
    # With one token the trace would have no causal mask.
    write(folder, exported(net, [text[:, :2], *step[1:]], None), *sets)


ALL_INPUTS = ["input_ids", "attention_mask", "position_ids"]
MODELS: dict[str, tuple[Callable[[str], torch.nn.Module], str, list[str], int | None]] = {
    "gpt2_traced": (gpt2, "eager", ALL_INPUTS[:2], None),
    "gpt2_exported": (gpt2, "sdpa", ALL_INPUTS[:1], 18),
    "llama_traced": (llama, "sdpa", ALL_INPUTS, None),
    "llama_attention_operator": (llama, "sdpa", ALL_INPUTS[:2], 23),
}


def main(folder: Path, wanted: list[str]) -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    if "smollm2" in wanted:
        write_smollm2(folder / "smollm2")
    if not wanted or "grouped_query_operator" in wanted:
        write_grouped_query_operator(folder / "grouped_query_operator")
    for name, (build, attention, inputs, opset) in MODELS.items():
        if wanted and name not in wanted:
            continue
        torch.manual_seed(0)
        net = WithPast(build(attention), inputs).eval()
        sets = data_sets(net, batch=2)
        arrays = [[[t.numpy() for t in group] for group in data] for data in sets]
        write(folder / name, exported(net, sets[-1][0], opset), *arrays)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])

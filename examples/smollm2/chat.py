#!/usr/bin/env python3
"""Ask SmolLM2 a question: chat.py build/bin/smollm2 "What is a tenon?"

This downloads the model and turns words into token numbers and back. It needs the huggingface_hub
and tokenizers packages, and for --compare torch and transformers.
"""

import argparse
import subprocess
import sys

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def by_pytorch(prompt: list[int], most: int) -> list[int]:
    import torch
    from transformers import AutoModelForCausalLM

    net = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    text = net.generate(torch.tensor([prompt]), max_new_tokens=most, do_sample=False)
    return [int(token) for token in text[0, len(prompt) :]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=100, help="the longest answer")
    parser.add_argument("--compare", action="store_true", help="check the tokens with PyTorch")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    turns = f"<|im_start|>user\n{options.question}<|im_end|>\n<|im_start|>assistant\n"
    prompt = tokenizer.encode(turns).ids
    weights = hf_hub_download(REPOSITORY, "model.safetensors")
    command = [options.program, weights, *map(str, [options.tokens, *prompt])]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    answer = [int(token) for token in printed.split()]
    print(tokenizer.decode(answer))

    if options.compare:
        expected = by_pytorch(prompt, options.tokens)
        if answer != expected:
            sys.exit(f"PyTorch answers: {tokenizer.decode(expected)}")
        print(f"All {len(answer)} tokens are PyTorch's.")


if __name__ == "__main__":
    main()

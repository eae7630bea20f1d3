"""Surprisal and embeddings of the 2,127 words of the Alice story, beside one word at a time.

The plain loop runs distilgpt2 once for each word, on the same context that skstrf gives that word.
All of it would take many minutes, so it is timed on evenly spaced words and scaled up, unless
--every is 1. Needs SKSTRF_TEST_DATA.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _common import report, start, timed
from transformers import AutoModelForCausalLM, AutoTokenizer

from skstrf.features import LanguageModelAnnotator

NAME, LAYER, CONTEXT, STRIDE = "distilbert/distilgpt2", 4, 512, 256


def one_word(model, bos, before, word):
    """Return surprisal and the mean state. Only the word's own tokens go through the head."""
    with torch.no_grad():
        output = model(
            torch.tensor([[bos, *before, *word]]),
            output_hidden_states=True,
            logits_to_keep=len(word) + 1,
            use_cache=False,
        )
    log_p = output.logits[0, :-1].double().log_softmax(dim=1)
    surprisal = -log_p[range(len(word)), word].sum().item() / np.log(2)
    return np.r_[surprisal, output.hidden_states[LAYER][0, -len(word) :].mean(dim=0)]


def first_token_seen(index):
    return max(0, STRIDE * ((index - CONTEXT + 1) // STRIDE + 1))


def main():
    args = start(
        __doc__,
        lambda parser: parser.add_argument(
            "--every", type=int, default=30, help="time each nth word"
        ),
    )
    torch.set_num_threads(args.threads)
    data = np.load(Path(os.environ["SKSTRF_TEST_DATA"]) / "alice_fmri" / "alice_fmri.npz")
    words = [word.strip() for word in data["words"][: 40 if args.quick else None]]

    annotator = LanguageModelAnnotator(
        NAME, outputs=["surprisal", "embedding"], layer=LAYER, attach=None, progress=False
    ).fit()
    records = [{"events": pd.DataFrame({"word": words})}]
    seconds, (record,) = timed(lambda: annotator.transform(records))
    cached, _ = timed(lambda: annotator.transform(records))
    ours = np.column_stack([record["events"].lm_surprisal, np.stack(record["events"].lm_embedding)])

    model = AutoModelForCausalLM.from_pretrained(NAME).eval()
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    pieces = [tokenizer.encode(f" {word}") for word in words]
    tokens = [token for piece in pieces for token in piece]
    ends = np.cumsum([len(piece) for piece in pieces])
    starts = ends - [len(piece) for piece in pieces]
    chosen = np.arange(args.every // 2, len(words), args.every)
    contexts = [tokens[first_token_seen(ends[i] - 1) : starts[i]] for i in chosen]
    one_word(model, tokenizer.bos_token_id, [], pieces[0])
    loop_seconds, theirs = timed(
        lambda: [
            one_word(model, tokenizer.bos_token_id, context, pieces[i])
            for i, context in zip(chosen, contexts, strict=True)
        ]
    )
    print(f"{len(words):,} words, {len(tokens):,} tokens; the loop ran on {len(chosen)} words")
    scaled = loop_seconds * len(words) / len(chosen)
    report("Surprisal and one layer", seconds, "one word at a time", scaled, floor=50)
    print(f"  again, from memory: {cached:.2g} s")
    # The tokens of a word on the border between two passes have different contexts.
    same = [first_token_seen(starts[i]) == first_token_seen(ends[i] - 1) for i in chosen]
    errors = np.abs(ours[chosen] - theirs)[same]
    print(
        f"  largest difference: {errors[:, 0].max():.1e} bits, {errors[:, 1:].max():.1e} in a unit"
    )


if __name__ == "__main__":
    main()

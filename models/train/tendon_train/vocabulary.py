"""A small tokenizer of the same kind as Llama 2's, with Emma-X's action tokens on top."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from tokenizers import Tokenizer, decoders, models, normalizers, processors, trainers

from .labels import ACTION_BINS
from .sizes import VOCABULARY

BOS_ID = 1
EOS_ID = 2
NEWLINE_ID = 3 + ord("\n")
PAD_ID = VOCABULARY - 1
FIRST_ACTION_ID = PAD_ID - ACTION_BINS

_CONTROLS = ["<unk>", "<s>", "</s>"]
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
# Unicode has exactly 256 Braille patterns, and no instruction will hold one.
_ACTIONS = [chr(0x2800 + index) for index in range(ACTION_BINS)]
_CHARACTERS = ["▁", *map(chr, range(ord("!"), ord("~") + 1))]
_PHRASES = 128
_MERGED_PIECES = FIRST_ACTION_ID - len(_CONTROLS) - len(_BYTES) - len(_CHARACTERS) - _PHRASES
# What tells one example from the next stays a token of its own.
_NEVER_JOINED = re.compile(r"\d|<.*>|▁(red|green|blue|yellow|white|teal|orange|grey)")


def train(texts: Iterable[str]) -> Tokenizer:
    """Learns pieces of words from `texts`, then phrases, which halve the tokens to train on."""
    texts = list(texts)
    words = [w for text in texts for w in re.findall("▁?[A-Za-z]+|▁\\[", text.replace(" ", "▁"))]
    learner = Tokenizer(models.BPE())
    size = len(_CHARACTERS) + _MERGED_PIECES
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=_CHARACTERS, show_progress=False
    )
    learner.train_from_iterator(words, trainer)
    learned = learner.get_vocab()
    merged = sorted((piece for piece in learned if len(piece) > 1), key=learned.__getitem__)
    by_word = _assemble(merged)
    phrases = _phrases([by_word.encode(text).tokens for text in texts])
    return _assemble(list(dict.fromkeys(merged + phrases)))


def _phrases(texts: list[list[str]]) -> list[str]:
    """Joins the commonest two neighbours, again and again."""
    lines = Counter(
        tuple(run.split())
        for text in texts
        for run in " ".join("\n" if _NEVER_JOINED.fullmatch(t) else t for t in text).split("\n")
    )
    runs = [(f" {' '.join(line)} ", count) for line, count in lines.items()]
    phrases: list[str] = []
    while len(phrases) < _PHRASES:
        pairs: Counter[tuple[str, str]] = Counter()
        for run, count in runs:
            pairs.update(dict.fromkeys(pairwise(run.split()), count))
        if not pairs:
            break
        left, right = pairs.most_common(1)[0][0]
        runs = [(run.replace(f" {left} {right} ", f" {left}{right} "), n) for run, n in runs]
        if left + right not in phrases:
            phrases.append(left + right)
    return phrases


def _assemble(merged: list[str]) -> Tokenizer:
    pieces = [*_CONTROLS, *_BYTES, *merged, *_CHARACTERS]
    # Texts with few words leave ids over.
    pieces += [*(f"<unused{index}>" for index in range(len(pieces), FIRST_ACTION_ID)), *_ACTIONS]
    ids = {piece: index for index, piece in enumerate(pieces)}
    # SentencePiece joins any two neighbours that make a piece, so every split is listed.
    merges = [
        (piece[:cut], piece[cut:])
        for piece in merged
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    model = models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens([*_CONTROLS, "<PAD>"])
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", BOS_ID)]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return tokenizer

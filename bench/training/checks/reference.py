"""A recipe in PyTorch, with transformers' schedules and PEFT's adapters."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional

from models.inputs import Feed
from models.networks import Network
from training.checks.cases import BINARY, SKIPPED, Case, count_of
from training.checks.subjects import SUBJECTS

STEPS = 20
BATCH = 8
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}

# The figures of a log, under their steps and their names.
Log = dict[tuple[int, str], float]


def batches_of(archives: Sequence[Feed]) -> list[Feed]:
    return [
        {name: array[start : start + BATCH] for name, array in archive.items()}
        for archive in archives
        for start in range(0, count_of(archive), BATCH)
    ]


def judge(case: Case, logits: torch.Tensor, batch: Feed) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss of each label that is not skipped, and whether the model has it right."""
    if case.labels is None:
        tokens = np.where(batch["attention_mask"], batch["input_ids"], SKIPPED)
        logits, labels = logits[:, :-1], torch.tensor(tokens[:, 1:])
    else:
        labels = torch.tensor(batch["labels"])
    if case.recipe.loss == BINARY:
        logits, labels = logits.flatten(), labels.flatten()
        losses = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        return losses, (logits > 0) == (labels > 0.5)
    logits = logits.movedim(SUBJECTS[case.subject].class_axis, -1).flatten(0, -2)
    if labels.is_floating_point():
        wanted = labels.argmax(-1)
    else:
        counts = labels.flatten() != SKIPPED
        logits, labels = logits[counts], labels.flatten()[counts]
        wanted = labels
    return functional.cross_entropy(logits, labels, reduction="none"), logits.argmax(-1) == wanted


def evaluate(case: Case, network: Network, batches: Sequence[Feed]) -> tuple[torch.Tensor, float]:
    """The mean loss and the accuracy, over the labels of all of them."""
    names = SUBJECTS[case.subject].inputs.dynamic_axes
    judged = [
        judge(case, network(*(torch.tensor(batch[name]) for name in names))[0], batch)
        for batch in batches
    ]
    losses, hits = map(torch.cat, zip(*judged, strict=True))
    return losses.mean(), hits.double().mean().item()


def add_adapters(case: Case, network: Network) -> peft.PeftModel:
    """Changes `network` itself."""
    rank = case.recipe.lora
    settings = peft.LoraConfig(
        r=rank, lora_alpha=case.recipe.lora_alpha or rank, target_modules=case.adapted
    )
    adapted = peft.get_peft_model(network, settings)
    if case.recipe.classes:
        network.get_submodule(SUBJECTS[case.subject].head).requires_grad_()
    return adapted.eval()


def load_adapters(adapted: peft.PeftModel, path: Path) -> None:
    """The file must have each of PEFT's adapters under PEFT's name, and no other."""
    stored = load_file(path)
    ours, theirs = (
        {name for name in names if "lora_" in name}
        for names in (stored, peft.get_peft_model_state_dict(adapted))
    )
    if ours != theirs:
        raise ValueError(f"only one of Plait and PEFT has the adapters {sorted(ours ^ theirs)}")
    peft.set_peft_model_state_dict(adapted, stored)


def train(case: Case, network: Network, archives: Sequence[Feed], validation: Feed) -> Log:
    recipe = case.recipe
    parameters = [each for each in network.parameters() if each.requires_grad]
    optimizer = OPTIMIZERS[recipe.optimizer](parameters, lr=recipe.lr)
    kind = "constant_with_warmup" if recipe.schedule in (None, "constant") else recipe.schedule
    schedule = transformers.get_scheduler(kind, optimizer, recipe.warmup or 0, STEPS)
    batches, count = batches_of(archives), recipe.accumulate or 1
    epoch = [batches[start : start + count] for start in range(0, len(batches), count)]
    log: Log = {}
    for step, group in enumerate(itertools.islice(itertools.cycle(epoch), STEPS), start=1):
        optimizer.zero_grad()
        loss, _ = evaluate(case, network, group)
        loss.backward()
        if recipe.clip:
            torch.nn.utils.clip_grad_norm_(parameters, recipe.clip)
        optimizer.step()
        schedule.step()
        log[step, "loss"] = loss.item()
        if case.validates and (step % len(epoch) == 0 or step == STEPS):
            loss, log[step, "validation_accuracy"] = evaluate(case, network, [validation])
            log[step, "validation_loss"] = loss.item()
    return log

"""Train the Faster R-CNN that docs/benchmarks.md measures, on one CPU core.

    python -m tests.benchmarks.train_faster_rcnn voc --out faster_rcnn.pt

The result is a checkpoint of torchvision's `fasterrcnn_resnet50_fpn`. To make training affordable,
the backbone is DETR's ResNet-50 and is frozen, the pyramid's 3 x 3 layers stay the identity, and
the proposal loss is computed only at the sampled anchors.
"""

import argparse
import copy
import random
import time
from pathlib import Path

import cv2
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.fx.experimental.optimization import fuse
from torch.nn import functional
from torchvision.models import detection, resnet50
from torchvision.models._utils import IntermediateLayerGetter

from certify.data.formats import read_dataset
from detectors.torchvision_weights import _freeze_norms

SIDES = (256, 288, 320, 352)
IMAGES_PER_STEP = 4
PREFIX = "model.backbone.conv_encoder.model."


def build(classes):
    """Return the detector, and a fast copy of its frozen backbone."""
    model = detection.fasterrcnn_resnet50_fpn(
        weights=None,
        weights_backbone=None,
        num_classes=classes,
        min_size=SIDES,
        max_size=533,
        rpn_pre_nms_top_n_train=300,
        rpn_post_nms_top_n_train=300,
        rpn_batch_size_per_image=128,
        box_batch_size_per_image=64,
    )
    detr = load_file(hf_hub_download("facebook/detr-resnet-50", "model.safetensors"))
    state = {key.removeprefix(PREFIX): value for key, value in detr.items() if PREFIX in key}
    _freeze_norms(model.backbone, 1e-5)
    model.backbone.body.load_state_dict(state)
    body = IntermediateLayerGetter(resnet50(), model.backbone.body.return_layers)
    body.load_state_dict(state, strict=False)
    body = fuse(body.eval())
    for block in model.backbone.fpn.layer_blocks:
        torch.nn.init.dirac_(block[0].weight)
    return model, body.to(torch.bfloat16, memory_format=torch.channels_last).requires_grad_(False)


def example(sample, names, model):
    """Return one resized and perhaps mirrored image, and its labels."""
    image = torch.from_numpy(cv2.imread(sample.path, cv2.IMREAD_COLOR_RGB)).permute(2, 0, 1) / 255
    boxes = torch.tensor([label.box for label in sample.labels], dtype=torch.float32)
    labels = torch.tensor([names.index(label.name) for label in sample.labels])
    if random.random() < 0.5:
        image = image.flip(2)
        boxes[:, [0, 2]] = sample.width - boxes[:, [2, 0]]
    return model.transform([image], [{"boxes": boxes, "labels": labels}])


def stages(body, images):
    pixels = images.tensors.to(torch.bfloat16, memory_format=torch.channels_last)
    return list(body(pixels).values())


def pyramid(model, maps, scales):
    levels = []
    for stage, scale, block in reversed(
        list(zip(maps, scales, model.backbone.fpn.inner_blocks, strict=True))
    ):
        level = functional.conv2d(
            stage, (block[0].weight * scale).bfloat16(), block[0].bias.bfloat16()
        )
        if levels:
            level = level + functional.interpolate(levels[0], size=level.shape[-2:])
        levels.insert(0, level)
    return [*levels, levels[-1][:, :, ::2, ::2]]


def proposal_loss(rpn, levels, anchors, targets):
    labels, matched = rpn.assign_targets_to_anchors([anchors], targets)
    (positive,), (negative,) = rpn.fg_bg_sampler(labels)
    chosen = torch.where(positive | negative)[0]
    cells, shape = chosen // 3, chosen % 3
    windows, start = [], 0
    for level in levels:
        height, width = level.shape[-2:]
        here = cells[(cells >= start) & (cells < start + height * width)] - start
        rows = (here // width)[:, None, None] + torch.arange(3)[:, None]
        columns = (here % width)[:, None, None] + torch.arange(3)
        padded = functional.pad(level[0].permute(1, 2, 0), (0, 0, 1, 1, 1, 1))
        windows.append(padded[rows, columns].permute(0, 3, 1, 2))
        start += height * width
    head, each = rpn.head, torch.arange(len(chosen))
    first = head.conv[0][0]
    hidden = functional.linear(torch.cat(windows).flatten(1), first.weight.flatten(1), first.bias)
    logits, deltas = (
        functional.linear(hidden.relu(), last.weight.flatten(1), last.bias).float()
        for last in (head.cls_logits, head.bbox_pred)
    )
    is_object = positive[chosen].bool()
    wanted = rpn.box_coder.encode_single(matched[0][chosen][is_object], anchors[chosen][is_object])
    found = deltas.view(-1, 3, 4)[each, shape][is_object]
    return functional.binary_cross_entropy_with_logits(
        logits[each, shape], is_object.float()
    ) + functional.smooth_l1_loss(found, wanted, beta=1 / 9, reduction="sum") / len(chosen)


def loss(model, levels, images, targets):
    (anchors,) = model.rpn.anchor_generator(images, [level.float() for level in levels])
    with torch.autocast("cpu", torch.bfloat16):
        total = proposal_loss(model.rpn, levels, anchors, targets)
        with torch.no_grad():
            # The finest level costs more than all the others, so it proposes only now and then.
            skipped = int(random.random() < 0.8)
            logits, deltas = model.rpn.head(levels[skipped:])
    with torch.no_grad():
        counts = [level.numel() for level in logits]
        logits, deltas = detection.rpn.concat_box_prediction_layers(logits, deltas)
        boxes = model.rpn.box_coder.decode(deltas.float(), [anchors[-len(logits) :]])
        proposals, _ = model.rpn.filter_proposals(
            boxes.view(1, -1, 4), logits.float(), images.image_sizes, counts
        )
    heads = model.roi_heads
    proposals, _, labels, wanted = heads.select_training_samples(proposals, targets)
    features = {str(index): level.float() for index, level in enumerate(levels[:4])}
    pooled = heads.box_roi_pool(features, proposals, images.image_sizes)
    with torch.autocast("cpu", torch.bfloat16):
        logits, deltas = heads.box_predictor(heads.box_head(pooled))
    return total + sum(
        detection.roi_heads.fastrcnn_loss(logits.float(), deltas.float(), labels, wanted)
    )


def save(model, scales, names, path):
    final = copy.deepcopy(model)
    for block, scale in zip(final.backbone.fpn.inner_blocks, scales, strict=True):
        block[0].weight.data *= scale
    torch.save({"model": final.state_dict(), "names": names, "norm_eps": 1e-5}, path)


def train(data, out, epochs):
    random.seed(0)
    torch.manual_seed(0)
    dataset = read_dataset(data, "train")
    names = ["__background__", *dataset.classes]
    model, body = build(len(names))
    probes = [stages(body, example(sample, names, model)[0]) for sample in dataset.samples[:16]]
    # DETR's stages differ greatly in size, which would make one learning rate unsuitable.
    scales = [
        0.5 / torch.stack([maps[index].float().square().mean() for maps in probes]).mean().sqrt()
        for index in range(4)
    ]
    trained = torch.nn.ModuleList([model.backbone.fpn.inner_blocks, model.rpn, model.roi_heads])
    optimiser = torch.optim.AdamW(trained.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * len(dataset.samples) // IMAGES_PER_STEP
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-4, total_steps=steps + 1, pct_start=0.1, cycle_momentum=False
    )
    for epoch in range(epochs):
        start, losses = time.monotonic(), []
        for count, sample in enumerate(random.sample(dataset.samples, len(dataset.samples)), 1):
            images, targets = example(sample, names, model)
            value = loss(model, pyramid(model, stages(body, images), scales), images, targets)
            value.backward()
            losses.append(value.item())
            if count % IMAGES_PER_STEP == 0:
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
            if count % 100 == 0:
                seconds, mean = time.monotonic() - start, sum(losses[-100:]) / 100
                print(f"epoch {epoch}, image {count}: loss {mean:.3f}, {seconds:.0f} s", flush=True)
        save(model, scales, names, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    train(arguments.data, arguments.out, arguments.epochs)

"""Real network architectures with seeded weights, for tests that must run without any download."""

import cv2
import torch
from torchvision import models

from detectors.yolo.library import modules, tasks
from tests.support.compare import sample_image

SMALL_RCNN = "fasterrcnn_mobilenet_v3_large_320_fpn"
IMGSZ = 160
_TINY_BODY = [[-1, 1, "Conv", [16, 3, 2]] for _ in range(5)]


def tensor(image):
    return torch.from_numpy(image).permute(2, 0, 1) / 255


def calibrate(model, forward, side):
    """Let the norm layers see an image, so that activations neither vanish nor explode."""
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    model.eval()
    for layer in norms:
        layer.train().momentum = 1
    image = tensor(cv2.resize(sample_image(), (side, side)))
    with torch.no_grad():
        forward(torch.stack([image, (image + torch.rand(3, side, side)) / 2]))
    for layer in norms:
        layer.running_var += 0.2 * layer.running_var.mean()
    return model.eval()


def seeded_torchvision(name, classes=4, **options):
    torch.manual_seed(0)
    options = {"weights_backbone": None, **options}
    model = models.get_model(name, weights=None, num_classes=classes, **options)
    calibrate(model.backbone, model.backbone, 160)
    return model.eval()


def saved_torchvision(content, folder, name=SMALL_RCNN):
    torch.save(content, folder / "weights.pth")
    return f"torchvision:{name}@{folder / 'weights.pth'}"


def seeded_ultralytics(config, path, prepare=lambda model: None):
    """Save a checkpoint of three classes, from one of Ultralytics' YAML files or from a dict."""
    torch.manual_seed(0)
    kinds = {"world": tasks.WorldModel, "yoloe": tasks.YOLOEModel}
    kinds["detr"] = tasks.RTDETRDetectionModel
    kind = next((kinds[key] for key in kinds if key in str(config).lower()), tasks.DetectionModel)
    model = kind(config, nc=3, verbose=False)
    model.names = {0: "red", 1: "green", 2: "blue"}
    if kind is tasks.YOLOEModel:
        model.set_classes(model.names, torch.nn.functional.normalize(torch.randn(1, 3, 512), dim=2))
    for name, layer in model.model[-1].named_modules():
        if isinstance(layer, modules.ContrastiveHead | modules.BNContrastiveHead):
            layer.bias.data.fill_(-1)
            layer.logit_scale.data.fill_(0)
        elif isinstance(layer, torch.nn.Conv2d) and layer.out_channels == 3:
            layer.bias.data.fill_(-1)
            layer.weight.data *= 4
        elif isinstance(layer, torch.nn.Linear) and "bbox_head" in name:
            torch.nn.init.normal_(layer.weight, std=0.03)
    prepare(calibrate(model, model, IMGSZ))
    torch.save({"model": model, "train_args": {"task": "detect", "imgsz": IMGSZ}}, path)
    return path


def tiny_yolo(path, two_heads=False):
    """Five convolutions and a real YOLO head. It loads much faster than a published design."""
    head = [[[2, 3, 4], 1, "Detect", ["nc"]]]
    config = {"nc": 3, "end2end": two_heads, "backbone": _TINY_BODY, "head": head}
    return seeded_ultralytics(config, path)


def tiny_rtdetr(path):
    """The same body with a small RT-DETR decoder."""

    def shrink(model):
        head = model.model[-1]
        head.decoder.layers = head.decoder.layers[:1]
        head.decoder.eval_idx, head.num_queries = 0, 40

    head = [[[2, 3, 4], 1, "RTDETRDecoder", ["nc"]]]
    return seeded_ultralytics({"nc": 3, "backbone": _TINY_BODY, "head": head}, path, shrink)


def ultralytics_model(path):
    from ultralytics import YOLO  # after `detectors.yolo.library`, which keeps it offline

    return YOLO(path)


def tiny_huggingface(folder, size):
    from detectors.huggingface import transformers

    torch.manual_seed(0)
    config = transformers.YolosConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32,
        image_size=[64, 64], num_detection_tokens=5, id2label={0: "a", 1: "b"},
        initializer_range=0.1,
    )  # fmt: skip
    transformers.YolosForObjectDetection(config).save_pretrained(folder)
    transformers.YolosImageProcessor(size=size).save_pretrained(folder)
    return folder


def tiny_detr(folder):
    from detectors.huggingface import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_features=["stage4"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=1,
        encoder_ffn_dim=32, decoder_ffn_dim=32, num_queries=5, init_std=0.2,
        id2label={0: "red", 1: "green", 2: "blue"},
    )  # fmt: skip
    transformers.DetrForObjectDetection(config).save_pretrained(folder)
    transformers.DetrImageProcessor().save_pretrained(folder)
    return folder


def tiny_dinov2(folder):
    """Saves a seeded DINOv2 with one small layer, and returns its folder's name."""
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=224, patch_size=14
    )
    transformers.Dinov2Model(config).save_pretrained(folder)
    return str(folder)


def untrained_rescorer(path, names):
    """Saves a tiny rescorer with seeded weights for these classes."""
    from certify.defense.rescorer.info import Backbone, RescorerInfo
    from certify.defense.rescorer.network import Features, Network
    from certify.defense.rescorer.rescorer import save_rescorer

    torch.manual_seed(0)
    backbone = Backbone(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        mlp_ratio=2,
        use_swiglu_ffn=False,
    )
    info = RescorerInfo(
        format=1, backbone=backbone, objects=dict.fromkeys(names, 50), seen_images=[]
    )
    save_rescorer(path, Network(Features(backbone), len(names)), info)
    return path

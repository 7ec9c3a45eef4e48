"""Average precision by pycocotools."""

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def coco_aps(truths, predictions):
    """Each image has rows: (xyxy, label, crowd) for truths, (xyxy, label, score) otherwise."""

    def rows(images, key):
        return [
            {
                "image_id": image,
                "category_id": int(label),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": 1,
                key: value,
            }
            for image, found in enumerate(images)
            for (x1, y1, x2, y2), label, value in found
        ]

    labels = COCO()
    annotations = [row | {"id": number} for number, row in enumerate(rows(truths, "iscrowd"), 1)]
    labels.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(truths))],
        "annotations": annotations,
        "categories": [{"id": label} for label in {row["category_id"] for row in annotations}],
    }
    labels.createIndex()
    evaluation = COCOeval(labels, labels.loadRes(rows(predictions, "score")), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    by_iou = evaluation.eval["precision"][:, :, :, 0, -1]
    return [precision[precision > -1].mean() for precision in by_iou]

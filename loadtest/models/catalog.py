"""The benchmark set: each family at the size that is measured."""

from collections.abc import Callable

from torchvision.models import mobilenet_v3_small, resnet18
from transformers import BertConfig

from loadtest.models.bert import bert
from loadtest.models.deep_wide import deep_wide
from loadtest.models.dlrm import DlrmSize, dlrm
from loadtest.models.mlp import mlp
from loadtest.models.recipe import Recipe
from loadtest.models.vision import classifier

MINILM = BertConfig(
    num_hidden_layers=6, hidden_size=384, num_attention_heads=12, intermediate_size=1536
)
DLRM = DlrmSize(
    tables=26, table_rows=10_000, bottom_widths=(512, 256, 64, 16), top_widths=(512, 256, 1)
)

BENCHMARK_MODELS: dict[str, Callable[[], Recipe]] = {
    "deep_wide": lambda: deep_wide(batches=(1, 7, 64)),
    "mlp": lambda: mlp(widths=(256, 512, 256, 1), batches=(1, 5, 32)),
    "dlrm": lambda: dlrm(DLRM, batches=(1, 32), variants=64),
    "minilm": lambda: bert(MINILM, row_lengths=((16,), (128,), (37, 9, 22, 1))),
    "resnet18": lambda: classifier(resnet18, side=224, batches=(1, 3)),
    "mobilenet_v3_small": lambda: classifier(mobilenet_v3_small, side=224, batches=(1, 3)),
}

"""Checks a ClusterServingRuntime against the types that KServe generates from its schema."""

import re
import sys
from pathlib import Path

import kserve.models
import kubernetes.client.models
import yaml

SCALARS = {"str": str, "bool": bool, "int": int}


def check(value, kind, path):
    if kind in SCALARS:
        assert type(value) is SCALARS[kind], f"{path}: expected {kind}"
    elif item := re.fullmatch(r"list\[(.*)\]", kind, re.IGNORECASE):
        assert isinstance(value, list), f"{path}: expected a list"
        for element in value:
            check(element, item[1], f"{path}[]")
    elif item := re.fullmatch(r"dict[(\[]str, (.*).", kind, re.IGNORECASE):
        for key, element in value.items():
            check(element, item[1], f"{path}.{key}")
    elif not hasattr(kubernetes.client.models, kind):  # Kubernetes' schemas cover its own types.
        model = getattr(kserve.models, kind)
        fields = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
        for key, element in value.items():
            assert key in fields, f"{path}: no field {key}"
            check(element, fields[key], f"{path}.{key}")


if __name__ == "__main__":
    check(yaml.safe_load(Path(sys.argv[1]).read_text()), "V1alpha1ClusterServingRuntime", "")

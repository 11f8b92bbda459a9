"""Checks the manifests on standard input. It runs with the dependency group `manifests`, which holds the schemas."""

import sys

import yaml
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from kubernetes_validate import validate

OLDEST, NEWEST = "1.29", "1.37"

for manifest in yaml.safe_load_all(sys.stdin):
    if manifest["kind"] == "ScaledObject":
        known = ScaledObject.model_validate(manifest).model_dump(by_alias=True, exclude_unset=True)
        assert known == manifest, f"KEDA does not know every field of {manifest}"
    else:
        for version in (OLDEST, NEWEST):
            validate(manifest, version, strict=True)

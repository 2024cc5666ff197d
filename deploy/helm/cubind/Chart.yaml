apiVersion: v2
name: cubind
description: Compiles CUDA C++ at run time, once, as a sidecar, on each node or in a central pool
type: application
version: 0.3.0
appVersion: 0.3.0
# Native sidecars are on by default from this version.
kubeVersion: ">=1.29.0-0"

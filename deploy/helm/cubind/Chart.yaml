apiVersion: v2
name: cubind
description: Lets a cold GPU pod start like a warm one, by compiling each kernel once for a cluster
type: application
version: 0.3.0
appVersion: 0.3.0
# Native sidecars are on by default from this version.
kubeVersion: ">=1.29.0-0"

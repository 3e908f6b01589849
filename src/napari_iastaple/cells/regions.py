"""Connected regions of a mask, and their growth by watershed."""

import numpy as np

from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.parallel import kernel

BARRED = -1
"""The label of pixels that `flood` must not enter."""

_QUEUED = -2


def components(mask: Mask) -> Labels:
    """Number the 4-connected regions of a mask from 1, in reading order."""
    return _components(np.ascontiguousarray(mask, dtype=np.bool_).view(np.uint8))


def pieces(labels: Labels) -> Labels:
    """Number the 4-connected pieces of every label from 1, in reading order."""
    return _components(np.ascontiguousarray(labels, dtype=np.int32))


def flood(seeds: Labels, height: Array) -> Labels:
    """Grow seeds over the zeros, lowest `height` (uint8) first, leaving walls where they meet.

    Seeds must not touch. Cells stay 4-connected, and `BARRED` pixels come back as 0.
    """
    grown = np.pad(seeds.astype(np.int32, copy=False), 1, constant_values=BARRED)
    _flood(grown.reshape(-1), np.pad(height, 1).reshape(-1), grown.shape[1])
    return np.maximum(grown[1:-1, 1:-1], 0)


@kernel
def root_of(parent: Array, node: int) -> int:
    """The representative of a node's set, in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _components(values: Array) -> Labels:
    rows, columns = values.shape
    labels = np.zeros((rows, columns), np.int32)
    parent = np.empty(values.size + 1, np.int32)
    parent[0] = 0
    runs = 0
    for row in range(rows):
        joined = 0
        for column in range(columns):
            value = values[row, column]
            if value == 0:
                continue
            if column == 0 or values[row, column - 1] != value:
                runs += 1
                parent[runs] = runs
                joined = 0
            labels[row, column] = runs
            if row and values[row - 1, column] == value and labels[row - 1, column] != joined:
                joined = labels[row - 1, column]
                first, second = root_of(parent, joined), root_of(parent, runs)
                parent[max(first, second)] = min(first, second)
    # A parent always precedes its child, so it already holds its final number.
    total = 0
    for run in range(1, runs + 1):
        if parent[run] == run:
            total += 1
            parent[run] = total
        else:
            parent[run] = parent[parent[run]]
    for row in range(rows):
        for column in range(columns):
            labels[row, column] = parent[labels[row, column]]
    return labels


@kernel
def _flood(labels: Array, height: Array, stride: int) -> None:
    """Meyer's flooding, with a first-in first-out queue for each of the 256 heights."""
    start = np.zeros(257, np.int64)
    for pixel in range(labels.size):
        if labels[pixel] == 0:
            start[height[pixel] + 1] += 1
    start = np.cumsum(start)
    # Pixels that are reached from above their own height wait in `late` for the current level.
    queue = np.empty(start[256], np.int32)
    late = np.empty(start[256], np.int32)
    end = start[:256].copy()
    steps = (-stride, -1, 1, stride)
    for pixel in range(stride, labels.size - stride):
        if labels[pixel] == 0:
            beside = max(labels[pixel - 1], labels[pixel + 1])
            if max(beside, labels[pixel - stride], labels[pixel + stride]) > 0:
                labels[pixel] = _QUEUED
                queue[end[height[pixel]]] = pixel
                end[height[pixel]] += 1
    for level in range(256):
        waiting = end[level] - start[level]
        late[:waiting] = queue[start[level] : end[level]]
        taken = 0
        while taken < waiting:
            pixel = late[taken]
            taken += 1
            owner = 0
            for step in steps:
                owner = max(owner, labels[pixel + step])
            contested = False
            for step in steps:
                contested |= 0 < labels[pixel + step] < owner
            if contested:
                continue
            labels[pixel] = owner
            for step in steps:
                near = pixel + step
                if labels[near] == 0:
                    labels[near] = _QUEUED
                    if height[near] <= level:
                        late[waiting] = near
                        waiting += 1
                    else:
                        queue[end[height[near]]] = near
                        end[height[near]] += 1

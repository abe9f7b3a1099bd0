"""A second device that is really the CPU. It refuses what CUDA refuses of tensors on two devices."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)

_HOST_ONLY = {Tensor.numpy, Tensor.__array__}
_TAKE_BOTH = {Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__}


def _holder(tensor):
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_there(tensor):
    return hasattr(_holder(tensor), "elsewhere")


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


class Elsewhere(TorchFunctionMode):
    """Marks the memory of what is made on `DEVICE`, and of all that follows from it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = _tensors(args, kwargs)
        there = any(map(_is_there, inputs))
        if function == Tensor.device.__get__ and there:
            return DEVICE
        target = "cpu" if function is Tensor.cpu else kwargs.get("device")
        if function is Tensor.to:
            named = [each for each in args[1:] if isinstance(each, str | torch.device)]
            target = next(iter(named + [DEVICE if _is_there(each) else "cpu" for each in inputs[1:]]), target)
        if target is None and there:
            self._check(function, args, inputs)

        result = function(*args, **kwargs)
        if target is not None:
            there = torch.device(target) == DEVICE
            if isinstance(result, Tensor) and inputs and _is_there(inputs[0]) != there:
                result = result.clone()
        if there and function not in _TAKE_BOTH:
            for tensor in _tensors(result):
                _holder(tensor).elsewhere = True
        return result

    def _check(self, function, args, inputs):
        if function in _HOST_ONLY:
            raise TypeError("NumPy cannot read a tensor on the device")
        if function in _INDEXING and _is_there(args[0]):  # Indices may come from the host, and a slice is copied into.
            inputs = _tensors(args[0], args[2:]) if _tensors(args[1]) else []
        if function not in _TAKE_BOTH and any(each.ndim and not _is_there(each) for each in inputs):
            raise RuntimeError(f"{function.__name__} got tensors on two devices")

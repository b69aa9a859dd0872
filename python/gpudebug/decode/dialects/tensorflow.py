"""TensorFlow 1 and 2, and Keras."""

from __future__ import annotations

import dataclasses
import re

from gpudebug import stacks
from gpudebug.decode import limits, values
from gpudebug.decode.dialect import Dialect, Scene
from gpudebug.decode.dialects.common import ALLOCATOR_DUMP, NO_BLAS
from gpudebug.facts import Facts, PrintedMemory
from gpudebug.report import Frame, Op, Table

_NODE_TAGS = ("{{node {op}}}", "[[node {op} (defined at", "[[node {op}]]", "[[Node: {op} =")
# A whole traced function, and a node that the runtime added to carry a tensor between devices.
_NOT_AN_OP = re.compile(r"^__inference_|/_\d+$")
_GIVEN = (
    ": expected axis {n} of input shape to have value {a}{}received input with shape {shape}",
    "{}found shape={shape}",
    "{}Full shape received: {shape}",
    "",
)
_OLD_SHAPE = "OOM when allocating tensor with shapedim"
_DEFINED_AT = re.compile(r"\s*([^\n]{1,400}?):(\d{1,9})\)")
_LAYER = (
    'Exception encountered when calling layer "{module}"',
    "Exception encountered when calling layer '{module}'",
)
_NO_KERNEL = ("All kernels registered for op", "Registered kernels:")
_NODE_DTYPE = re.compile(r"\bT=(DT_\w{1,20})")
_HOST_KERNEL = re.compile(r"device='CPU';((?:(?!device=).){0,1000})")
_ALLOCATOR_STATS = ("Limit", "InUse", "MaxInUse", "MaxAllocSize", "LargestFreeBlock")


def _refine(facts: Facts, scene: Scene) -> Facts:
    op = facts.op or Op()
    # Later tags name nodes that were only waiting for this one.
    tag = scene.nearest(*_NODE_TAGS)
    detected = scene.near("Detected at node")
    is_declared = scene.near("Caused by op") or (tag and detected and tag.end <= detected.start)
    name = tag.get("op") if tag and not (is_declared and op.name) else op.name
    op = dataclasses.replace(op, name=None if name and _NOT_AN_OP.search(name) else name)
    if listed := scene.near("with input shapes:"):
        shapes = re.match(r"(?:\s*\[[\d,?\s]{0,400}\],?){1,64}", scene.after(listed, 2000))
        found = re.findall(r"\[[^\]]*\]", shapes[0]) if shapes else []
        inputs = tuple(values.tensor(values.shape(shape)) for shape in found)
        op = dataclasses.replace(op, inputs=inputs or op.inputs)
    if old := scene.near(_OLD_SHAPE):
        sizes = re.match(r"(?:\s*(?:dim)?\s*\{\s*size:\s*\d+\s*\}){1,32}", scene.after(old, 2000))
        op = dataclasses.replace(op, outputs=(values.tensor(values.shape(sizes[0])),) if sizes else ())
    op = dataclasses.replace(op, module=op.module or scene.value("module", *_LAYER))
    in_graph = bool(scene.near("[[{{node", "[[node", "[[Node:", "Graph execution error", "[Op:__inference_"))
    facts = dataclasses.replace(
        facts,
        op=op if op != Op() else None,
        asynchronous=facts.asynchronous or in_graph,
        creation_stack=_with_tagged_frame(facts.creation_stack, scene, op.name),
    )
    if facts.kind == "other" and _lacks_kernel_for_dtype(scene):
        facts = dataclasses.replace(facts, kind="dtype_mismatch", cause="dtype_unsupported")
    return _with_allocator(facts, scene) if facts.printed_memory else facts


def _lacks_kernel_for_dtype(scene: Scene) -> bool:
    """The same sentence reports an op that needs a GPU. Only its list of kernels tells the two apart."""
    heading = scene.near(*_NO_KERNEL)
    if heading is None:
        return False
    node = scene.text.original[max(heading.start - limits.MESSAGE_CHARACTERS, scene.start) : heading.start]
    wanted = _NODE_DTYPE.findall(node)
    kernels = _HOST_KERNEL.findall("".join(scene.after(heading, limits.LINE_CHARACTERS).split()))
    listed = [re.search(r"(?:^|;)Tin\[([\w,]*)\]", kernel) for kernel in kernels]
    taken = {dtype for dtypes in listed if dtypes for dtype in dtypes[1].split(",")}
    return bool(wanted and taken) and wanted[-1] not in taken


def _with_tagged_frame(stack: tuple[Frame, ...], scene: Scene, name: str | None) -> tuple[Frame, ...]:
    """A node's tag names its innermost frame outside TensorFlow, which a cut stack may not reach."""
    tags = (
        tag for tag in scene.hits("node {op} (defined at") if name and tag.get("op") in (name, f"node{name}")
    )
    place = next((_DEFINED_AT.match(scene.after(tag, 500)) for tag in tags), None)
    if place is None or any(
        frame.line == int(place[2]) or stacks.framework_of(frame) for frame in stack[-1:]
    ):
        return stack
    return (*stack, Frame(place[1], int(place[2]), library=stacks.library_of(place[1])))


def _with_allocator(facts: Facts, scene: Scene) -> Facts:
    memory = facts.printed_memory or PrintedMemory()
    if scene.near("/device:CPU:{n} by allocator"):
        memory = dataclasses.replace(memory, device="cpu")
    rows = [(name, scene.value("bytes", f"{name}: {{bytes}}")) for name in _ALLOCATOR_STATS]
    printed = tuple((name, value) for name, value in rows if value)
    # The allocator may have warned of other requests before the one that failed.
    computed = facts.op.outputs[0].bytes if facts.op and facts.op.outputs else None
    return dataclasses.replace(
        facts,
        requested_bytes=computed or facts.requested_bytes,
        printed_memory=memory,
        tables=(Table("TensorFlow's allocator", ("Figure", "Value"), printed),) if len(printed) > 1 else (),
    )


DIALECT = Dialect(
    framework="tensorflow",
    wordings={
        "out_of_memory": (
            "list of allocated tensors when OOM happens",
            "OOM when allocating tensor with shape{output} and type {dtype} on /",
            "OOM when allocating tensor with shape{output} and type {dtype}",
            "OOM when allocating tensor with shape{output}",
            "OOM when allocating tensor of shape {output} and type {dtype}",
            "OOM when allocating tensor",
            "Dst tensor is not initialized",
            "Ran out of GPU memory when allocating {requested}",
            "SameWorkerRecvDone unable to allocate output tensor",
            "failed to allocate memory [Op:",
            "RESOURCE_EXHAUSTED: failed to allocate memory",
        ),
        "matmul": (
            "Matrix size-incompatible: In[0]: {shape}, In[1]: {shape}",
            "In[0] mismatch In[1] shape: {a} vs. {b}: {shape} {shape}",
            "In[0] and In[1] must have compatible batch dimensions: {shape} vs. {shape}",
        ),
        "broadcast": (
            "Inputs have incompatible shapes. Received shapes {shape} and {shape}",
            "Incompatible shapes: {shape} vs. {shape}",
            "required broadcastable shapes",
            "condition {shape}, then {shape}, and else {shape} must be broadcastable",
        ),
        "concat": (
            "ConcatOp : {} shape[{n}] = {shape} vs. shape[{n}] = {shape}",
            "layer requires inputs with matching shapes except for the concat{}[{shapes}]",
            "layer requires inputs with matching shapes except for the concat",
        ),
        "stack": (
            "Shapes of all inputs must match: values[{n}].shape = {shape} != values[{n}].shape = {shape}",
            "Can't convert non-rectangular Python sequence to Tensor",
            "Cannot batch tensors with different shapes in component {n}. First element had shape {shape} and"
            " element {n} had shape {shape}",
            "Cannot add tensor to the batch: number of elements does not match",
        ),
        "channels": (
            "input depth must be evenly divisible by filter depth: {b} vs {a}",
            "input and filter must have the same depth: {b} vs {a}",
            "Depth of input ({b}) is not a multiple of input depth of filter ({a})",
            "number of input channels does not match corresponding dimension of filter",
        ),
        "reshape": (
            "Dimension size must be evenly divisible by",
            "The total size of the tensor must be unchanged",
            "Number of ways to split should evenly divide",
            "Input to reshape is a tensor with {n} values, but the requested shape",
            "Cannot reshape a tensor with {n} elements to shape {dims}",
            "total size of new array must be unchanged",
        ),
        "rank": (
            "is not a matrix. Instead it has shape {shape}",
            "Shape {shape} must have rank",
            "must have rank {n}. Received rank {n}, shape {shape}",
            "Shapes {shape} and {shape} must have the same rank",
            "transpose expects a vector of size",
            "Invalid reduction dimension",
            "input must be {n}-dimensional{shape}",
            "In[{n}] must be a vector",
            "input must be {n}-dimensional",
            "Shape must be rank {n} but is rank",
            "Shapes must be equal rank, but are",
            "Can not squeeze dim[",
            "Index out of range using input dim",
        ),
        "layer_input": (
            "Error when checking {}: expected {module} to have {}but got array with shape {shape}",
            *(
                f"of layer {name} is incompatible with the layer{given}"
                for name in ('"{module}"', "'{module}'", "{module}")
                for given in _GIVEN
            ),
            "is incompatible with layer {module}:",
            "Error when checking {}: expected {module} to have",
            "Cannot feed value of shape {shape} for Tensor {} which has shape '{shape}'",
            "Invalid input shape for input {...} Expected shape {dims}",
            "expects {n} input(s), but it received",
            "dimension of the inputs {}should be defined",
            "as_list() is not defined on an unknown TensorShape",
        ),
        "loss_target": (
            "Received: labels.shape={shape} and logits.shape={shape}",
            "logits and labels must have the same first dimension, got logits shape {shape} and "
            "labels shape {shape}",
            "logits and labels must be broadcastable: logits_size={shape} labels_size={shape}",
            "logits and labels must be same size: logits_size={shape} labels_size={shape}",
            "logits and labels must",
            "You are passing a target array of shape",
            "logits and labels must have the same shape ({shape} vs {shape}",
            "`logits` and `labels` must have the same shape, received ({shape} vs {shape}",
            "`target` and `output` must have the same {} target.shape={shape}, output.shape={shape}",
            "A target array with shape {shape} was passed for an output of shape {shape}",
        ),
        "checkpoint": (
            "The variable shape {shape}, and the assigned value shape {shape} are incompatible",
            "Tensor's shape {shape} is not compatible with supplied shape {shape}",
            "Weight expects shape {shape}. Received saved weight with shape {shape}",
            "has shape {shape}, but the saved weight has shape {shape}",
            "Assign requires shapes of both tensors to match. lhs shape= {shape} rhs shape= {shape}",
            "Layer weight shape {shape} not compatible with provided weight shape {shape}",
            "Cannot assign to variable {} due to variable shape {shape} and value shape {shape}",
            "Received incompatible tensor with shape {shape} when attempting to restore variable "
            "with shape {shape}",
        ),
        "too_small": (
            "Computed output size would be",
            "Negative dimension size caused by subtracting",
        ),
        "shape_mismatch": (
            "must have the same size and shape. Input {n}: {shape} != input {n}: {shape}",
            "Size of out_backprop doesn't match computed",
            "Trying to share variable {}, but specified shape {shape} and found shape {shape}",
            "Dimensions {a} and {b} are not compatible",
            "' with input shapes: ",
            "') with input shapes: ",
            "Shape of tensor {word} {shape} is not compatible with expected shape {dims}",
            "Must provide as many biases as the last dimension of the input tensor: {shape} vs. {shape}",
            "of the input shaped {shape} but got dimension",
            "Data cardinality is ambiguous",
            "Dimension must be {a} but is {b} for '{op}'",
            "filter and out_backprop must have the same out_depth",
            "Dimensions must be equal, but are {a} and {b}",
            "Dimension {axis} in both shapes must be equal, but are {a} and {b}",
            "Dimension {axis} in both shapes must be equal, but are {a} and {b}. "
            "Shapes are {shape} and {shape}",
            "Shapes {shape} and {shape} are incompatible",
            "Shapes {shape} and {shape} are not compatible",
        ),
        "index_out_of_range": (
            "indices[{}] = {index} is not in [0, {size})",
            "indices = {index} is not in [0, {size})",
            "indices[{}] = {} does not index into",
            "slice index {index} of dimension {n} out of bounds",
            "Trying to access element {index} in a list with {size} elements",
            "segment_ids[{}] = {index} is out of range [0, {size})",
        ),
        "label_range": ("Received a label value of {index} which is outside the valid range of [0, {size})",),
        "dtype_mismatch": (
            "Cannot convert {} to EagerTensor of dtype",
            "must have the same dtype, got tf.",
            "of node {op} was passed {} incompatible with expected",
            "expected dtype {word} does not equal original dtype",
            "Check failed: dtype() == expected_dtype",
            "cannot compute {op} as input #{n}(zero-based) was expected to be a",
            "of '{op}' Op has type {word} that does not match",
            "Tensor conversion requested dtype {word} for Tensor with dtype",
            "Tensors in list passed to '{word}' of '{op}' Op have types",
        ),
        "dtype_unsupported": (
            "Cast {word} to {word} is not supported",
            "Failed to convert a NumPy array to a Tensor",
            "has DataType {word} not in list of allowed values",
            "Value for attr '{word}' of {word} is not in the list of allowed values",
        ),
        "device_mismatch": (
            "Trying to access resource {} located in device",
            "Tensors on conflicting devices",
            "no supported kernel for GPU devices is available",
            "colocated with a group of nodes that required incompatible device",
        ),
        "symbol": (
            "undefined symbol: _ZN10tensorflow",
            "undefined symbol: _ZNK10tensorflow",
            "undefined symbol: _ZTIN10tensorflow",
        ),
        "missing_library": ("Could not find '{word}.dll'. TensorFlow requires that this DLL",),
        "no_device": (
            "explicitly assigned to {}GPU:{n} but available devices are",
            "GPU:{n}' because no devices matching that specification are registered",
        ),
        "compile_error": (
            "JIT compilation failed",
            'Setting up TensorFlow plugin "{word}": {...}Compiling{}Failed!',
            'Setting up TensorFlow plugin "{word}": Preprocessing... Failed!',
            "Detected unsupported operations when trying to compile graph",
        ),
        "library_start": (
            "Check failed: stream->parent()->GetConvolve",
            "Blas {word} launch failed : a.shape={shape}, b.shape={shape}",
            "Failed to get convolution algorithm",
            "DNN library is not found",
            "No DNN in stream executor",
            "Fail to find the dnn implementation",
            "Blas {word} launch failed",
        ),
        "library_error": (
            "cuDNN launch failure : input shape({shape}) filter shape({shape}",
            "cuDNN launch failure : input shape ({shape}",
            "cuDNN launch failure",
            "Failed to call ThenRnn",
            "Failed to call DoRnn",
        ),
        "no_algorithm": ("No algorithm worked!",),
        "communication_error": ("Collective ops is aborted by", "Error invoking NCCL"),
        "numerical_error": (
            "Tensor had NaN values",
            "Tensor had Inf values",
            "Tensor had Inf and NaN values",
            "Detected Infinity or NaN in output",
            "Nan in summary histogram for",
            "Infinity in summary histogram for",
            "NaN loss during training",
            "LossTensor is inf",
            "Model diverged with loss = NaN",
        ),
        "singular": ("Cholesky decomposition was not successful", "Input matrix is not invertible"),
        "other": ("You must feed a value for placeholder tensor", "Could not read from TensorArray index"),
        "crash": (
            "F .\\tensorflow/{}:{n}]",
            "F tensorflow/{}:{n}]",
            "F ./tensorflow/{}:{n}]",
        ),
    },
    in_context={
        "index_out_of_range": (
            "Expected size[{n}] in [0, ",
            "Expected begin[{n}] in [0, ",
        ),
        "out_of_memory": ("ResourceExhaustedError", "Resource exhausted:", "failed to allocate memory"),
        "singular": ("Input is not invertible",),
        "communication_error": ("/NcclAllReduce",),
    },
    noise={
        "no_device": (
            "Could not load dynamic library 'libcuda.so",
            "Could not load dynamic library 'nvcuda.dll",
            "Couldn't open CUDA library libcuda.so",
        )
    },
    marks=(
        "tensorflow",
        "/keras/",
        "\\keras\\",
        "external/local_xla",
        "external/local_tsl",
        "Error polling for event status",
        "CUDA runtime implicit initialization on GPU",
        "tf.Tensor",
        "=tf.float",
        "=tf.int",
        'Tensor("{word}:{n}", shape=',
        "<tf.Variable '",
        "Exception encountered when calling",
        "/job:localhost/",
        "KerasTensor",
        "TensorShape(",
    ),
    error_marks=(
        "Could not find device for node:",
        "[[{{node",
        "[[node",
        "[[Node:",
        "[Op:",
        "Graph execution error:",
        "root error(s) found.",
        "(see above for traceback)",
        "OP_REQUIRES failed at",
        "Detected at node",
        "Attempting to use uninitialized value",
        "NotFoundError: Key {word} not found in checkpoint",
        "is closed and has insufficient elements",
        "No OpKernel was registered to support Op",
        "Physical devices cannot be modified after",
        "Cannot convert a symbolic",
        "is not an element of this graph",
        "must be from the same graph as",
        "Instead, use tensor.ref() as the key",
        "Select TensorFlow op(s), included in the given model",
    ),
    hints=(
        *ALLOCATOR_DUMP,
        NO_BLAS,
        "Non-OK-status:",
        "InternalError: failed initializing StreamExecutor",
        "FailedPreconditionError",
        "UnimplementedError",
        "InvalidArgumentError",
        "ResourceExhaustedError",
    ),
    # TensorBoard and Transformers import TensorFlow into programs that never use it.
    banners=(
        "tensorflow/core/platform/cpu_feature_guard.cc",
        "This TensorFlow binary is optimized",
        "rebuild TensorFlow with the appropriate compiler flags",
        "tensorflow/core/util/port.cc",
        "tensorflow/compiler/tf2tensorrt/utils/py_utils.cc",
        *(
            f"tensorflow/{{word}}/dso_loader.cc:{{n}}] {{word}} dynamic library {quote}{library}"
            for quote in ("", "'")
            for library in ("libcudart", "cudart", "libnvinfer")
        ),
        *(
            f"{tree}/{{word}}/{line}"
            for tree in ("tensorflow", "external/local_xla", "external/local_tsl")
            for line in ("cudart_stub.cc", "cuda_{word}.cc:{n}] Unable to register")
        ),
    ),
    lead_ins=(
        "{{function_node {}}}",
        "Node: '{op}'",
        "(0) {word}:",
        "OP_REQUIRES failed at {}:{n} :",
        "Exception encountered when calling {word}().",
        "Exception encountered when calling layer {}(type {word}).",
        "compute_output_shape()` method. Error encountered:",
    ),
    error_types=("tensorflow.", "tensorflow_core.", "OperatorNotAllowedInGraphError"),
    op_names=(
        "Detected at node '{op}'",
        "Detected at node {op} defined at",
        "Caused by op u'{op}'",
        "Caused by op '{op}'",
        "Original stack trace for '{op}'",
        "Node: '{op}'",
        "for '{op}' (op:",
        "Cannot assign a device for operation '{op}'",
        "Cannot assign a device for operation {op}:",
        "Cannot assign a device to node '{op}'",
        "[Op:{op}]",
        "function_node __wrapped__{op}_device_",
        "requested by op {op}",
    ),
    figures=(
        "totalMemory: {capacity}",
        "Total memory: {capacity} Free memory",
        "deviceMemorySize: {capacity}",
    ),
    refine=_refine,
)

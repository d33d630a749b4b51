"""Functions whose time gets a name on the timeline.

None may be one that Dynamo traces or rewrites, such as `Module.to` or `all_reduce`: a wrapper
there would change the graph.
"""

from coldwarm.plugin import Timer

C10D = "torch.distributed.distributed_c10d"
TREES = "torch._inductor.cudagraph_trees"

TIMERS = (
    Timer("torch.serialization", "load", "weights", "torch.load"),
    Timer("torch.nn.modules.module", "Module.load_state_dict", "weights", "load_state_dict"),
    Timer("torch", "_C._cuda_getDeviceCount", "device", "CUDA driver"),
    Timer("torch", "_C._cuda_init", "device", "CUDA"),
    Timer("torch.cuda.graphs", "CUDAGraph.capture_begin", "graph_capture", "CUDA graphs"),
    Timer("torch.cuda.graphs", "CUDAGraph.capture_end", "graph_capture", "CUDA graphs"),
    Timer(TREES, "CUDAGraphTreeManager.record_function", "graph_capture", "CUDA graphs"),
    Timer(TREES, "CUDAGraphTreeManager.run_eager", "graph_capture", "CUDA graphs (warm-up)"),
    Timer(C10D, "init_process_group", "waiting", "init_process_group"),
    Timer(C10D, "new_group", "waiting", "new_group"),
    Timer(C10D, "Work.wait", "waiting", "a collective"),
    Timer("torch.distributed.utils", "_verify_param_shape_across_processes", "waiting", "DDP"),
    Timer("torch.distributed.utils", "_sync_module_states", "waiting", "DDP"),
)

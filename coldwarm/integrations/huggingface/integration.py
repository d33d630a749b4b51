"""Loading models, which the timeline names. These libraries have no compile cache."""

from coldwarm.plugin import Integration, Timer

LOADERS = {
    "transformers.modeling_utils": "PreTrainedModel.from_pretrained",
    "transformers.tokenization_utils_base": "PreTrainedTokenizerBase.from_pretrained",
    "diffusers.models.modeling_utils": "ModelMixin.from_pretrained",
}
FILES = ("safetensors.torch", "safetensors.numpy", "safetensors.flax")

INTEGRATION = Integration(
    name="huggingface",
    timers=(
        *(Timer(module, method, "weights", method) for module, method in LOADERS.items()),
        *(Timer(module, "load_file", "weights", f"{module}.load_file") for module in FILES),
    ),
)

"""Hugging Face's libraries have no compile cache, but the timeline names their loading."""

from coldwarm.plugin import Cure, Integration, Needs, Timer

LOADERS = {
    "transformers.modeling_utils": "PreTrainedModel.from_pretrained",
    "transformers.tokenization_utils_base": "PreTrainedTokenizerBase.from_pretrained",
    "diffusers.models.modeling_utils": "ModelMixin.from_pretrained",
}
FILES = ("safetensors.torch", "safetensors.numpy", "safetensors.flax")
HOME = "${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}"
OFFLINE = Cure(
    "offline",
    "do not ask the Hub about a model that is already there",
    {"HF_HUB_OFFLINE": "1"},
    parts=("waiting",),
    named="network",
    share=1.5,  # The import of the client and its certificates is saved too.
    needs=Needs(
        f"${{HF_HUB_CACHE:-${{HUGGINGFACE_HUB_CACHE:-{HOME}/hub}}}}",
        r"/(models--[^/]+/(?:blobs|snapshots|refs)/.+|blobs/.+)$",  # Newer clients share blobs.
    ),
    risk="any later download fails, and a model that changed on the Hub is not fetched",
)

INTEGRATION = Integration(
    name="huggingface",
    cures=(OFFLINE,),
    timers=(
        *(Timer(module, method, "weights", method) for module, method in LOADERS.items()),
        *(Timer(module, "load_file", "weights", f"{module}.load_file") for module in FILES),
    ),
)

"""Three training steps of timm's ViT-S on a GPU."""

import timm
import torch

torch.manual_seed(0)
model = timm.create_model("vit_small_patch16_224").cuda()
optimiser = torch.optim.SGD(model.parameters(), 1e-3)
BLOCKS = model.blocks
model = torch.compile(model)
images, labels = torch.randn(32, 3, 224, 224, device="cuda"), torch.arange(32, device="cuda")
for _ in range(3):
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(f"{loss.item():.1f}")

"""An ordinary PyTorch script. It prints a digest of each result."""

import hashlib

import torch

torch.manual_seed(0)
x = torch.rand(256, 256).cuda() + 0.5
z = torch.randn(4096, dtype=torch.complex64).cuda()

results = {
    "sum": x.sum(dim=0),
    "sorted": x.sort(dim=1).values,
    "bessel": torch.special.bessel_j0(x),
    "i0e": torch.special.i0e(x),
    "erfinv": torch.special.erfinv(x - 1),
    "sinc": torch.special.sinc(x),
    "digamma": torch.special.digamma(x),
    "gammaln": torch.special.gammaln(x),
    "ndtri": torch.special.ndtri(x / 2),
    "zeta": torch.special.zeta(x + 1, x),
    "complex abs": z.abs(),
    "complex exp": z.exp(),
    "complex sqrt": z.sqrt(),
    "complex product": z.view(-1, 4).prod(dim=1),
}
for name, value in results.items():
    print(name, hashlib.sha256(value.cpu().numpy().tobytes()).hexdigest())

"""Code of other projects."""

import pytest
import torch
from comparison import check_batched, positive_definite
from torch import distributions


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


def near_identity(batch, n):
    return torch.eye(n) + 0.1 * randn(batch, n, n)


def matches(batch, count=12):
    points = randn(batch, count, 2)
    return points, 1.1 * points + 0.2 + 0.05 * randn(batch, count, 2)


KORNIA = {
    "get_perspective_transform": lambda b: matches(b, 4),
    "find_homography_dlt": matches,
    "find_fundamental": matches,
    "inverse_transformation": lambda b: (near_identity(b, 4),),
    "transform_points": lambda b: (near_identity(b, 3), randn(b, 6, 2)),
    "triangulate_points": lambda b: (randn(b, 3, 4), randn(b, 3, 4), *matches(b)),
    "axis_angle_to_rotation_matrix": lambda b: (randn(b, 3),),
    "rotation_matrix_to_quaternion": lambda b: (near_identity(b, 3),),
    "symmetrical_epipolar_distance": lambda b: (*matches(b), randn(b, 3, 3)),
}


@pytest.mark.parametrize("name", KORNIA)
def test_kornia(name, downloaded):
    check_batched(getattr(downloaded("kornia").geometry, name), KORNIA[name], 1e-6)


def test_kornia_warp(downloaded):
    warp = downloaded("kornia").geometry.warp_perspective
    check_batched(
        lambda image, transform: warp(image, transform, (5, 6)),
        lambda b: (randn(b, 2, 7, 8), torch.eye(3) + 0.02 * randn(b, 3, 3)),
    )


@pytest.fixture
def torchscript(monkeypatch):
    """linear_operator and PyPose apply this decorator at import, and PyTorch 2.16 lacks it."""
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)


@pytest.fixture
def gpytorch(downloaded, torchscript):
    return downloaded("gpytorch")


def observations():
    x = torch.rand(15, 2, dtype=torch.float64)
    return x, (4 * x).sin().sum(-1)


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("kernel", ["RBFKernel", "MaternKernel"])
def test_an_exact_gp(gpytorch, kernel, has_run):
    class Process(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(*observations(), gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.ScaleKernel(getattr(gpytorch.kernels, kernel)())

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    process = Process().double().eval()

    def predict(x):
        posterior = process.likelihood(process(x))
        return posterior.mean, posterior.variance

    if has_run:  # which fills its caches
        predict(randn(4, 2))
    check_batched(predict, lambda b: (randn(b, 2),), 1e-7)


@pytest.mark.usefixtures("gpytorch")
def test_botorch_acquisition(downloaded):
    botorch = downloaded("botorch")
    x, y = observations()
    process = botorch.models.SingleTaskGP(x, y[:, None]).eval()
    improvement = botorch.acquisition.LogExpectedImprovement(process, y.max())
    check_batched(improvement, lambda b: (torch.rand(b, 1, 2, dtype=torch.float64),), 1e-7)


@pytest.mark.usefixtures("torchscript")
def test_pypose(downloaded):
    pp = downloaded("pypose")

    class Odometry(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mount = pp.Parameter(pp.randn_SE3(dtype=torch.float64))

        def forward(self, twist, points):
            pose = self.mount @ pp.se3(twist).Exp()
            return pose.Act(points), pose.Inv().Log().tensor(), pose.rotation().matrix()

    check_batched(Odometry(), lambda b: (0.5 * randn(b, 6), randn(b, 3)), 1e-7)


def test_gpytorch_likelihood(gpytorch, downloaded):
    likelihood = gpytorch.likelihoods.GaussianLikelihood().double()

    def log_likelihood(x, y):
        kernel = torch.exp(-gpytorch.kernels.kernel.sq_dist(x, x, x1_eq_x2=False))
        lazy = downloaded("linear_operator").to_linear_operator(kernel)
        prior = gpytorch.distributions.MultivariateNormal(torch.zeros_like(y), lazy)
        return likelihood(prior).log_prob(y)

    check_batched(log_likelihood, lambda b: (randn(b, 9, 2), randn(b, 9)), 1e-6)


def test_gpytorch_solves(gpytorch):
    def solves(factor, y):
        matrix = positive_definite(factor)
        return (
            gpytorch.solve(matrix, y),
            gpytorch.inv_quad_logdet(matrix, y, logdet=True),
            gpytorch.root_decomposition(matrix, method="cholesky").root.to_dense(),
        )

    check_batched(solves, lambda b: (randn(b, 6, 6), randn(b, 6, 2)))


def test_gpytorch_kernels(gpytorch):
    polynomial = gpytorch.kernels.PolynomialKernel(3).double()
    mixture = gpytorch.kernels.SpectralMixtureKernel(2, ard_num_dims=2).double()

    def kernels(x, y):
        return gpytorch.kernels.kernel.dist(x, y), polynomial.forward(x, y), mixture.forward(x, y)

    check_batched(kernels, lambda b: (randn(b, 9, 2), randn(b, 4, 2)))


def spectrum_and_masks(batch):
    return randn(batch, 4, 5, 12, dtype=torch.complex128), *randn(2, batch, 5, 12).sigmoid().clone()


@pytest.mark.parametrize("solution", ["ref_channel", "stv_evd", "stv_power"])
def test_torchaudio_mvdr(solution, downloaded):
    beamformer = downloaded("torchaudio").transforms.MVDR(1, solution)
    # An eigenvector has no definite phase, and the result inherits it.
    power = (lambda *arguments: beamformer(*arguments).abs()) if "evd" in solution else beamformer
    check_batched(power, spectrum_and_masks, 1e-7)


def test_torchaudio_souden_and_rtf(downloaded):
    transforms = downloaded("torchaudio").transforms
    rtf_power = downloaded("torchaudio.functional").rtf_power
    psd, souden, by_rtf = transforms.PSD(), transforms.SoudenMVDR(), transforms.RTFMVDR()

    def enhance(spectrum, speech_mask, noise_mask):
        speech, noise = psd(spectrum, speech_mask), psd(spectrum, noise_mask)
        steering = rtf_power(speech, noise, 0)
        return souden(spectrum, speech, noise, 0), by_rtf(spectrum, steering, noise, 0)

    check_batched(enhance, spectrum_and_masks)


def multivariate_normals(x, factor):
    matrix = positive_definite(factor)
    p = distributions.MultivariateNormal(x.sin(), matrix)
    q = distributions.MultivariateNormal(x.cos(), precision_matrix=matrix)
    divergence = distributions.kl_divergence(p, q)
    return p.log_prob(x), p.entropy(), p.precision_matrix, q.log_prob(x), divergence


def low_rank_normal(x, factor):
    p = distributions.LowRankMultivariateNormal(x.sin(), factor[..., :2], x.exp())
    return p.log_prob(x), p.entropy(), p.scale_tril


def correlations(x, factor):
    lower = distributions.transforms.CorrCholeskyTransform()(factor[:, :2, :3].flatten(1))
    return distributions.LKJCholesky(4, x[:, 0].exp()).log_prob(lower)


def scalar_families(x, factor):
    shape = factor[:, 0].exp()
    return (
        distributions.StudentT(shape).log_prob(x),
        distributions.Dirichlet(shape).log_prob(x.softmax(-1)),
        distributions.Gamma(shape, 2.0).entropy(),
        distributions.Normal(x, shape).icdf(x.sigmoid()),
        distributions.Categorical(logits=x).log_prob(shape.argmax(-1)),
    )


@pytest.mark.parametrize(
    "function", [multivariate_normals, low_rank_normal, correlations, scalar_families]
)
def test_distributions(function):
    distributions.Distribution.set_default_validate_args(True)  # as in a new process
    check_batched(function, lambda b: (randn(b, 4), randn(b, 4, 4)))

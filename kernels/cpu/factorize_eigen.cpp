// Eigen's iterations, for a build without LAPACK.

#include <reel/kernels/cpu/factorize_library.h>

#include <algorithm>
#include <functional>

#include <reel/backend/cpu/eigen.h>
// After eigen.h, which renames the library.
#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

namespace reel::detail::dense {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using MappedMatrix = Eigen::Map<MatrixXd>;
using MappedVector = Eigen::Map<VectorXd>;

// Each has a positive and a negative eigenvalue in the tridiagonal matrix with a diagonal of zeros
// and both of the given ones, in turns, beside it (Golub and Kahan, 1965).
bool find_singular_values_alone(int n, double* diagonal, const double* beside) {
  VectorXd eigenvalues = VectorXd::Zero(2 * Eigen::Index{n});
  VectorXd in_turns(eigenvalues.size() - 1);
  for (Eigen::Index i = 0; i < in_turns.size(); ++i)
    in_turns[i] = i % 2 == 0 ? diagonal[i / 2] : beside[i / 2];
  if (!diagonalize_tridiagonal(2 * n, eigenvalues.data(), in_turns.data(), nullptr)) return false;
  MappedVector(diagonal, n) = eigenvalues.tail(n).reverse().cwiseAbs();
  std::sort(diagonal, diagonal + n, std::greater());
  return true;
}

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
template <template <class, int> class Solver>
auto full_svd(const MatrixXd& b) {
  return Solver<MatrixXd, Eigen::ComputeFullU | Eigen::ComputeFullV>(b);
}
auto quick_svd(const MatrixXd& b) { return full_svd<Eigen::BDCSVD>(b); }
auto careful_svd(const MatrixXd& b) { return full_svd<Eigen::JacobiSVD>(b); }
#else
constexpr unsigned kBothFactors = Eigen::ComputeFullU | Eigen::ComputeFullV;
auto quick_svd(const MatrixXd& b) { return Eigen::BDCSVD<MatrixXd>(b, kBothFactors); }
auto careful_svd(const MatrixXd& b) { return Eigen::JacobiSVD<MatrixXd>(b, kBothFactors); }
#endif

}  // namespace

bool diagonalize_tridiagonal(int n, double* diagonal, double* beside, double* vectors) {
  Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
  solver.computeFromTridiagonal(
      MappedVector(diagonal, n), MappedVector(beside, n - 1),
      vectors == nullptr ? Eigen::EigenvaluesOnly : Eigen::ComputeEigenvectors);
  if (solver.info() != Eigen::Success) return false;
  MappedVector(diagonal, n) = solver.eigenvalues();
  if (vectors != nullptr) MappedMatrix(vectors, n, n) = solver.eigenvectors();
  return true;
}

bool diagonalize_bidiagonal(int n, double* diagonal, double* beside, double* u, double* vh) {
  if (u == nullptr) return find_singular_values_alone(n, diagonal, beside);
  MatrixXd b = MatrixXd::Zero(n, n);
  for (int i = 0; i < n; ++i) b(i, i) = diagonal[i];
  for (int i = 1; i < n; ++i) b(i - 1, i) = beside[i - 1];
  const auto take = [&](const auto& svd) {
    if (svd.info() != Eigen::Success) return false;
    MappedVector(diagonal, n) = svd.singularValues();
    MappedMatrix(u, n, n) = svd.matrixU();
    MappedMatrix(vh, n, n) = svd.matrixV().transpose();
    return true;
  };
  // The quick one can go wrong on repeated values without saying so.
  const auto is_sound = [&] {
    const MappedMatrix left(u, n, n);
    const MappedMatrix right(vh, n, n);
    const VectorXd probe = VectorXd::LinSpaced(n, 1, n).array().sin();
    const VectorXd turned = right * probe;
    const VectorXd scaled = turned.cwiseProduct(MappedVector(diagonal, n));
    const double limit = 1e-13 * n;
    return (left * scaled - b * probe).norm() <= limit * diagonal[0] &&
           (right.transpose() * turned - probe).norm() <= limit &&
           (left.transpose() * (left * probe) - probe).norm() <= limit;
  };
  return (take(quick_svd(b)) && is_sound()) || take(careful_svd(b));
}

}  // namespace reel::detail::dense

#include "cofactor/ops/batch.h"
#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/linalg/elimination/lu_kernel.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

// First factors or inspects each matrix of A, and then works out each result. So a matrix that many
// results share is factored once.
class EliminationWriter {
 public:
  EliminationWriter(Function& f, const LuProblem& p)
      : f_(f),
        p_(p),
        matrices_(Product(BatchOf(f.request.inputs[0].shape))),
        is_done_when_factored_(p.task == LuTask::kFactor || p.task == LuTask::kCholesky) {
    info_ = f.request.node.op->has_check ? absl::StrCat("out", f.request.outputs.size() - 1)
                                         : f.NewScratch(kInt32, matrices_);
    if (Factors(p.task) && !is_done_when_factored_) {
      factors_ = f.NewScratch(f.dtype, matrices_ * p.n * p.n);
      pivots_ = f.NewScratch(kInt32, matrices_ * p.n);
    } else if (is_done_when_factored_) {
      factors_ = "out0";
      pivots_ = "out1";
    }
  }

  void Write() {
    f_.For(matrices_, [&](const std::string& matrix) {
      f_.Add("$0[$1] = $2;", info_, matrix, Judgement(matrix));
      if (p_.check) f_.Add("if ($0[$1] > 0) return 1;", info_, matrix);
    });
    if (p_.task == LuTask::kLuSolve) {
      f_.For(f_.request.inputs[1].size(), [&](const std::string& i) {
        f_.Add("if (in1[$0] < 1 || in1[$0] > $1) return 1;", i, p_.n);
      });
    }
    if (!is_done_when_factored_)
      f_.For(p_.batch, std::bind_front(&EliminationWriter::Finish, this));
  }

 private:
  static std::string Part(std::string_view array, const std::string& item, int64_t size) {
    return item == "0" ? std::string(array) : absl::StrCat(array, " + ", item, " * ", size);
  }
  std::string Matrix(std::string_view array, const std::string& item) const {
    return Part(array, item, int64_t{p_.m} * p_.n);
  }

  // An expression for its `info`.
  std::string Judgement(const std::string& matrix) const {
    const std::string a = Matrix("in0", matrix);
    const int upper = p_.options.upper ? 1 : 0;
    if (p_.task == LuTask::kCholesky)
      return absl::Substitute("cholesky@T($0, $1, $2, $3)", p_.n, upper, a, Matrix("out0", matrix));
    if (Factors(p_.task)) {
      return absl::Substitute("factor_lu@T($0, $1, $2, $3, $4)", p_.m, p_.n, a,
                              Matrix(factors_, matrix), Part(pivots_, matrix, p_.steps()));
    }
    return absl::Substitute("inspect@T($0, $0, $1, $2, $3)", p_.n, a,
                            p_.task == LuTask::kLuSolve ? 0 : 2 * upper - 1,
                            int{p_.options.unit_diagonal});
  }

  void Finish(const Function::Offsets& at) {
    const std::string info = absl::StrCat(info_, "[", at[LuProblem::kA], "]");
    const std::string lu = Matrix(factors_, at[LuProblem::kA]);
    const std::string pivots =
        Part(pivots_, at[p_.task == LuTask::kLuSolve ? LuProblem::kPivots : LuProblem::kA], p_.n);
    if (p_.task == LuTask::kDeterminant) {
      return f_.Add("determinant@T($0, $1, $2, $3, out0 + $4, $5);", p_.n, lu, pivots, info,
                    at.back(), p_.options.logarithm ? "out1 + " + at.back() : "NULL");
    }
    const int64_t size = int64_t{p_.n} * p_.k;
    const std::string b =
        Part(p_.task == LuTask::kLuSolve ? "in2" : "in1", at[LuProblem::kB], size);
    const std::string x = Part("out0", at.back(), size);
    f_.Add("if ($0 $1 0) {\nfill_with_nan@T($2, $3);\n} else {", info,
           SingularIsFailure(p_.task) ? "!=" : "<", x, size);
    switch (p_.task) {
      case LuTask::kInverse: f_.Add("invert@T($0, $1, $2, $3);", p_.n, lu, pivots, x); break;
      case LuTask::kCofactor:
        f_.Add("cofactors@T($0, $1, $2, $3, $4);", p_.n, lu, pivots, f_.NewScratch(kInt32, p_.n),
               x);
        break;
      case LuTask::kTriangularSolve:
        f_.Add("solve_triangle@T($0, $1, $2, $3, $4, $5, $6, $7);", p_.n, p_.k, lu,
               int{p_.options.upper}, int{p_.options.transposed}, int{p_.options.unit_diagonal}, b,
               x);
        break;
      default:
        f_.Add("solve_lu@T($0, $1, $2, $3, $4, $5, $6);", p_.n, p_.k, lu, pivots,
               int{p_.options.transposed}, b, x);
    }
    f_.Add("}");
  }

  Function& f_;
  const LuProblem& p_;
  const int64_t matrices_;
  const bool is_done_when_factored_;
  // The names of arrays, each with a part for each matrix of A.
  std::string info_;
  std::string factors_ = "in0";
  std::string pivots_ = "in1";
};

absl::Status WriteElimination(Function& f) {
  COFACTOR_ASSIGN_OR_RETURN(const LuProblem problem,
                            LuProblemOf(f.request, *LuTaskOf(f.request.node.op->name)));
  EliminationWriter(f, problem).Write();
  return absl::OkStatus();
}

}  // namespace

void AddEliminationRules(Rules& rules) {
  rules.Add({"Cofactor", "Det", "Inverse", "LuFactor", "Slogdet", "Solve", "TriangularSolve"},
            {WriteElimination, "a matrix is singular"});
  rules.Add({"LuSolve"}, {WriteElimination, "a matrix is singular, or a pivot is out of range"});
  rules.Add({"Cholesky"}, {WriteElimination, "a matrix is not positive definite"});
}

}  // namespace cofactor::c

#include "cofactor/ops/fusion/c/rule.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/signal/fourier.h"

namespace cofactor::c {
namespace {

// Each kind is a whole complex transform.
absl::Status WriteFourier(Function& f) {
  const FourierProblem p(f.request);
  const DType complex = ComplexTypeOf(f.dtype);
  const int given_parts = p.kind == FourierKind::kFromReal ? 1 : 2;
  const int result_parts = p.kind == FourierKind::kToReal ? 1 : 2;
  const std::string roots = f.NewScratch(complex, p.n);
  const std::string x = f.NewScratch(complex, p.n);
  const std::string y = f.NewScratch(complex, p.n);
  f.Add(f.As(complex, "find_roots@T($0, $1, $2);"), p.n, p.inverse ? 1 : -1, roots);
  f.For({p.count}, {{p.input_length * given_parts}, {p.output_length * result_parts}},
        [&](const Function::Offsets& first) {
          f.For({p.input_length}, {{given_parts}}, [&](const auto& at) {
            f.Add(f.As(complex, "$0[$1] = complex@T(in0[$2 + $3], $4);"), x, at[1], first[0], at[0],
                  given_parts == 1 ? "0" : absl::StrCat("in0[", first[0], " + ", at[0], " + 1]"));
          });
          f.For(p.n - p.input_length, [&](const std::string& i) {
            f.Add(f.As(complex, "$0[$1 - $2] = conj@T($0[1 + $2]);"), x, p.n - 1, i);
          });
          f.Add(f.As(complex, "const @T *const z = fourier@T($0, $1, $2, $3);"), p.n, roots, x, y);
          f.For({p.output_length}, {{result_parts}}, [&](const auto& at) {
            for (int part = 0; part < result_parts; ++part) {
              f.Add("out0[$0 + $1 + $2] = z[$3].$4$5;", first[1], at[0], part, at[1],
                    part == 0 ? "re" : "im", p.inverse ? absl::StrCat(" / (@T)", p.n) : "");
            }
          });
        });
  return absl::OkStatus();
}

}  // namespace

void AddSignalRules(Rules& rules) { rules.Add({"DFT"}, {WriteFourier}); }

}  // namespace cofactor::c

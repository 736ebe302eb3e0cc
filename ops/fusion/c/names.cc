#include "cofactor/ops/fusion/c/names.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace cofactor::c {
namespace {

// The keywords of both languages, and the macros that a variable would meet.
constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl complex concept const const_cast consteval constexpr constinit "
    "continue decltype default delete do double dynamic_cast else enum errno explicit export "
    "extern false float for friend goto i386 if imaginary inline int linux long math_errhandling "
    "mutable namespace new noexcept noreturn not not_eq nullptr operator or or_eq private "
    "protected public register reinterpret_cast requires restrict return short signed signgam "
    "sizeof static static_assert static_cast stderr stdin stdout struct switch template this "
    "thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned "
    "using virtual void volatile while xor xor_eq DOMAIN EOF HUGE I INFINITY MAXFLOAT NAN NULL "
    "OVERFLOW SING SNAN SNANF SNANL UNDERFLOW ";

// Each also with the suffix f or l.
constexpr std::string_view kLibraryFunctions =
    " abort abs acos acosh asin asinh atan atan2 atanh bcmp bcopy bzero calloc cbrt ceil conj "
    "copysign cos cosh div drem erf erfc exit exp exp10 exp2 expm1 fabs fdim ffs finite floor fma "
    "fmax fmin fmod fpclassify free frexp gamma hypot ilogb index isfinite isinf isnan isnormal j0 "
    "j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround main malloc memchr "
    "memcmp memcpy memmove memset modf nan nearbyint nextafter nexttoward offsetof pow print puts "
    "rand random realloc remainder remquo rindex rint round scalb scalbln scalbn signbit "
    "significand sin sincos sinh sqrt std strcat strchr strcmp strcpy strlen strstr tan tanh "
    "tgamma trunc y0 y1 yn ";

bool IsAmong(std::string_view words, std::string_view word) {
  return absl::StrContains(words, absl::StrCat(" ", word, " "));
}

// Names of types end in _t, and those of routines in their element type.
bool CannotNameVariable(std::string_view name) {
  const size_t last_word = name.rfind('_');
  const bool has_words = last_word != std::string_view::npos;
  const bool is_like_macro = has_words && std::ranges::none_of(name, absl::ascii_islower);
  const auto begins = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return IsAmong(kKeywords, name) ||
         (has_words && IsAmong(" t f32 f64 c64 c128 i8 i16 i32 i64 u8 u16 u32 u64 bool ",
                               name.substr(last_word + 1))) ||
         (is_like_macro &&
          std::ranges::any_of(std::array{"FP_", "HUGE_", "INT", "M_", "MATH_", "PTRDIFF_", "SIG_",
                                         "SIZE_", "UINT", "WCHAR_", "WINT_"},
                              begins));
}

}  // namespace

bool IsOfIdentifier(char character) { return absl::ascii_isalnum(character) || character == '_'; }

std::string AsIdentifier(std::string_view name) {
  std::string spaced(name);
  std::ranges::replace_if(spaced, std::not_fn(absl::ascii_isalnum), ' ');
  const std::string joined = absl::StrJoin(absl::StrSplit(spaced, ' ', absl::SkipEmpty()), "_");
  if (joined.empty()) return "value";
  return absl::ascii_isdigit(joined[0]) ? "value_" + joined : joined;
}

bool IsTakenByC(std::string_view identifier) {
  return CannotNameVariable(identifier) || IsAmong(kLibraryFunctions, identifier) ||
         ((identifier.ends_with('f') || identifier.ends_with('l')) &&
          IsAmong(kLibraryFunctions, identifier.substr(0, identifier.size() - 1)));
}

std::string Names::Take(std::string_view wish) {
  constexpr size_t kMaxLength = 48;
  const std::string stem = AsIdentifier(AsIdentifier(wish).substr(0, kMaxLength));
  std::string name = CannotNameVariable(stem) ? stem + "_" : stem;
  for (size_t number = 2; !taken_.insert(name).second; number += 1 + taken_.size() / 64)
    name = absl::StrCat(stem, "_", number);
  return name;
}

}  // namespace cofactor::c

// Spells each operation for the kind of its register: a vector of AVX2 or AVX-512, or one number.
#pragma once

#include <xbyak/xbyak.h>

#include "cofactor/ops/fusion/ir/item_program.h"

namespace cofactor::fusion::x86 {

// The form of an instruction for a vector or one number, of floats or doubles.
#define COFACTOR_TYPED(name, x, ...)                                                \
  (IsScalar(x) ? (is_double_ ? name##sd(x, __VA_ARGS__) : name##ss(x, __VA_ARGS__)) \
               : (is_double_ ? name##pd(x, __VA_ARGS__) : name##ps(x, __VA_ARGS__)))

// Its pages are writable until setProtectModeRE, and only then executable.
class Assembler : public Xbyak::CodeGenerator {
 public:
  using Operand = Xbyak::Operand;
  using Address = Xbyak::Address;
  using Vector = Xbyak::Xmm;

  Assembler(size_t max_bytes, DType dtype, int vector_bytes)
      : CodeGenerator(max_bytes, Xbyak::DontSetProtectRWE),
        is_double_(dtype == kFloat64),
        bytes_(vector_bytes) {
    setDefaultJmpNEAR(true);
  }

  int BytesOf(bool is_vector) const { return is_vector ? bytes_ : (is_double_ ? 8 : 4); }
  bool has_avx512() const { return bytes_ == 64; }
  int registers() const { return has_avx512() ? 32 : 16; }
  Vector Register(int index, bool is_vector) const {
    return {is_vector ? (has_avx512() ? Operand::ZMM : Operand::YMM) : Operand::XMM, index};
  }

  void Copy(const Vector& to, const Vector& from) { vmovaps(to, from); }
  void Load(const Vector& to, const Address& from) {
    IsScalar(to) ? (is_double_ ? vmovsd(to, from) : vmovss(to, from)) : vmovups(to, from);
  }
  void Store(const Address& to, const Vector& from) {
    IsScalar(from) ? (is_double_ ? vmovsd(to, from) : vmovss(to, from)) : vmovups(to, from);
  }

  void Binary(ScalarOp op, const Vector& result, const Vector& a, const Operand& b) {
    using enum ScalarOp;
    switch (op) {
      case kAdd: return COFACTOR_TYPED(vadd, result, a, b);
      case kSub: return COFACTOR_TYPED(vsub, result, a, b);
      case kMul: return COFACTOR_TYPED(vmul, result, a, b);
      case kDiv: return COFACTOR_TYPED(vdiv, result, a, b);
      case kCommonBits: return vandps(result, a, b);
      case kOtherBits: return vandnps(result, a, b);
      case kFlipBits: return vxorps(result, a, b);
      default: return Compare(op == kLessMask, result, a, b);
    }
  }

  void Sqrt(const Vector& result, const Vector& a) {
    if (IsScalar(a)) return is_double_ ? vsqrtsd(result, a, a) : vsqrtss(result, a, a);
    is_double_ ? vsqrtpd(result, a) : vsqrtps(result, a);
  }

  // Which of x, y and z is the addend; the other two are multiplied, and x gets the result.
  enum class Addend { kFirst, kSecond, kThird };
  void MulAdd(bool subtracts, Addend addend, const Vector& x, const Vector& y, const Operand& z) {
    if (addend == Addend::kFirst)
      return subtracts ? COFACTOR_TYPED(vfnmadd231, x, y, z) : COFACTOR_TYPED(vfmadd231, x, y, z);
    if (addend == Addend::kSecond)
      return subtracts ? COFACTOR_TYPED(vfnmadd132, x, y, z) : COFACTOR_TYPED(vfmadd132, x, y, z);
    subtracts ? COFACTOR_TYPED(vfnmadd213, x, y, z) : COFACTOR_TYPED(vfmadd213, x, y, z);
  }

  // With AVX-512, the result must be in the register of the mask.
  void Blend(const Vector& result, const Vector& mask, const Operand& yes, const Vector& no) {
    constexpr uint8_t kThirdIfFirstElseSecond = 0xAC;
    has_avx512() ? vpternlogd(result, no, yes, kThirdIfFirstElseSecond)
                 : vblendvps(result, no, yes, mask);
  }

  // These three are for vectors of AVX2. `order` has the index of a float for each lane.
  void Broadcast(const Vector& result, const Operand& number) {
    is_double_ ? vbroadcastsd(AsYmm(result), number) : vbroadcastss(result, number);
  }
  void Permute(const Vector& result, const Address& order, const Operand& a) {
    vpmovzxbd(result, order);
    vpermps(AsYmm(result), AsYmm(result), a);
  }
  void Merge(const Vector& result, const Vector& a, const Operand& b, uint8_t lanes_of_b) {
    is_double_ ? vblendpd(result, a, b, lanes_of_b) : vblendps(result, a, b, lanes_of_b);
  }

  // Sets the zero flag if no lane has any bit. It may change rax.
  void TestBits(const Vector& x) {
    if (has_avx512()) {
      vptestmd(k1, x, x);
      return kortestw(k1, k1);
    }
    if (!IsScalar(x)) return vptest(x, x);
    vmovq(rax, x);
    is_double_ ? test(rax, rax) : test(eax, eax);
  }

  template <class Function>
  void Call(Function* function) {
    vzeroupper();
    mov(rax, reinterpret_cast<uintptr_t>(function));
    call(rax);
  }

 private:
  static bool IsScalar(const Vector& x) { return x.isXMM(); }
  static Xbyak::Ymm AsYmm(const Vector& x) { return Xbyak::Ymm(x.getIdx()); }

  // Either is false for NaN.
  void Compare(bool is_less, const Vector& result, const Vector& a, const Operand& b) {
    const uint8_t predicate = is_less ? 0x11 : 0x00;
    if (!has_avx512()) return COFACTOR_TYPED(vcmp, result, a, b, predicate);
    is_double_ ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    is_double_ ? vpmovm2q(result, k1) : vpmovm2d(result, k1);
  }

  bool is_double_;
  int bytes_;
};

#undef COFACTOR_TYPED

}  // namespace cofactor::fusion::x86

#pragma once

#include <cstddef>

namespace cofactor {

// Aligned to Provider::kAlignment, or null if there is no memory.
//
// The system clears a new large block page by page, which takes longer than inverting the small
// matrices that fill it. So up to 2 GiB of freed ones are kept for requests of the same size. Any
// other large request releases them all, and the system may take their pages at any time.
void* AllocateOnHost(size_t bytes);
void FreeOnHost(void* memory, size_t bytes);

}  // namespace cofactor

// An MLIR plug-in with a pipeline, "tidy", and a dialect, "toy". Catalyst's wheel has no MLIR headers, so
// this declares the little that it uses; the driver exports the definitions.
#include <cstddef>
#include <cstdint>
#include <functional>

namespace llvm {
struct StringRef {
    const char *data;
    size_t length;
};
struct LogicalResult {
    bool succeeded;
};
template <typename> struct function_ref {
    void *callback, *callable;
};
class Twine;
class raw_ostream;
class raw_fd_ostream;
raw_fd_ostream &errs();
} // namespace llvm

namespace mlir {
class OpPassManager;
class MLIRContext;
class DynamicDialect;
namespace detail {
class PassOptions;
}
struct DialectRegistry {
    void insertDynamic(llvm::StringRef, const std::function<void(MLIRContext *, DynamicDialect *)> &);
};
using OnError = llvm::function_ref<llvm::LogicalResult(const llvm::Twine &)>;
using OnOptions = llvm::function_ref<void(const detail::PassOptions &)>;
llvm::LogicalResult parsePassPipeline(llvm::StringRef, OpPassManager &, llvm::raw_ostream &);
void registerPassPipeline(llvm::StringRef, llvm::StringRef,
                          const std::function<llvm::LogicalResult(OpPassManager &, llvm::StringRef, OnError)> &,
                          std::function<void(OnOptions)>);
} // namespace mlir

template <typename Callback> struct Info {
    uint32_t version;
    const char *name, *release;
    Callback *callback;
};

static void add_passes() {
    auto build = [](mlir::OpPassManager &manager, llvm::StringRef, mlir::OnError) {
        return mlir::parsePassPipeline({"cse", 3}, manager, reinterpret_cast<llvm::raw_ostream &>(llvm::errs()));
    };
    mlir::registerPassPipeline({"tidy", 4}, {"", 0}, build, [](mlir::OnOptions) {});
}

static void add_dialect(mlir::DialectRegistry *registry) {
    registry->insertDynamic({"toy", 3}, [](mlir::MLIRContext *, mlir::DynamicDialect *) {});
}

extern "C" Info<void()> mlirGetPassPluginInfo() { return {1, "toy", "1", add_passes}; }
extern "C" Info<void(mlir::DialectRegistry *)> mlirGetDialectPluginInfo() { return {1, "toy", "1", add_dialect}; }

#include "files/xml_reader.h"

#include <expat.h>

#include <memory>

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

// Expat holds a whole tag in memory, and all open elements. A cell of Excel has
// at most 32,767 characters.
constexpr size_t kMaxBytesBetweenTags = 4 << 20;
constexpr size_t kMaxXmlDepth = 64;

std::string_view LocalName(std::string_view name) {
  // Npos + 1 is 0.
  return name.substr(name.rfind(':') + 1);
}

class XmlReading {
 public:
  XmlReading(ZipReader& zip,
             absl::FunctionRef<absl::Status(const XmlTag&)> take)
      : zip_(zip), take_(take) {}

  absl::Status Run(const bool* stop) {
    if (!parser_) {
      return absl::ResourceExhaustedError("expat has no memory");
    }
    SetHandlers();
    for (bool last = false; !last && (stop == nullptr || !*stop);) {
      DQ_ASSIGN(const std::string_view bytes, zip_.Read());
      last = bytes.empty();
      bytes_since_tag_ += bytes.size();
      if (XML_Parse(parser_.get(), bytes.data(), static_cast<int>(bytes.size()),
                    last ? XML_TRUE : XML_FALSE) != XML_STATUS_OK) {
        DQ_TRY(status_);
        return DamageError(
            zip_.file().name(),
            fmt::format("{} in {}",
                        XML_ErrorString(XML_GetErrorCode(parser_.get())),
                        text::Excerpt(zip_.path())));
      }
      if (bytes_since_tag_ > kMaxBytesBetweenTags) {
        return Refusal(fmt::format("has a text or a tag of over {} MiB",
                                   kMaxBytesBetweenTags >> 20));
      }
    }
    return absl::OkStatus();
  }

 private:
  static XmlReading& Of(void* data) { return *static_cast<XmlReading*>(data); }

  void SetHandlers() {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* data, const char* name, const char** attributes) {
          ++Of(data).depth_;
          Of(data).Give({LocalName(name), attributes});
        },
        [](void* data, const char* name) {
          --Of(data).depth_;
          Of(data).Give({LocalName(name), nullptr, Of(data).text_});
        });
    XML_SetCharacterDataHandler(parser_.get(),
                                [](void* data, const char* text, int size) {
                                  Of(data).text_.append(text, size);
                                });
    XML_SetStartDoctypeDeclHandler(
        parser_.get(),
        [](void* data, const char*, const char*, const char*, int) {
          Of(data).StopUnlessOk(Of(data).Refusal(
              "declares a document type, which no workbook does"));
        });
  }

  void Give(const XmlTag& tag) {
    // Expat may still report the end of an element after it was stopped.
    if (status_.ok()) {
      StopUnlessOk(depth_ > kMaxXmlDepth
                       ? Refusal(fmt::format("nests deeper than {} levels",
                                             kMaxXmlDepth))
                       : take_(tag));
    }
    text_.clear();
    bytes_since_tag_ = 0;
  }

  void StopUnlessOk(absl::Status status) {
    if (!status.ok()) {
      status_ = std::move(status);
      XML_StopParser(parser_.get(), XML_FALSE);
    }
  }

  absl::Status Refusal(std::string_view problem) const {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{}: its part {} {}", zip_.file().name(),
                             text::Excerpt(zip_.path()), problem));
  }

  ZipReader& zip_;
  absl::FunctionRef<absl::Status(const XmlTag&)> take_;
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_{
      XML_ParserCreate(nullptr), XML_ParserFree};
  absl::Status status_;
  std::string text_;
  size_t depth_ = 0;
  size_t bytes_since_tag_ = 0;
};

}  // namespace

std::string_view XmlTag::operator[](std::string_view attribute) const {
  for (const char** each = attributes; each != nullptr && *each != nullptr;
       each += 2) {
    if (LocalName(each[0]) == attribute &&
        !std::string_view(each[0]).starts_with("xmlns:")) {
      return each[1];
    }
  }
  return {};
}

absl::Status ReadXml(ZipReader& zip,
                     absl::FunctionRef<absl::Status(const XmlTag&)> take,
                     const bool* stop) {
  return XmlReading(zip, take).Run(stop);
}

}  // namespace deltaq::files

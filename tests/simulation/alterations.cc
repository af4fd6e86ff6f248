#include "tests/simulation/alterations.h"

#include <algorithm>
#include <vector>

namespace deltaq::simulation {
namespace {

// No two fields beside the key ever share a type, so schemas that mean
// different things never have the same id.
const std::string& FirstType(char role) {
  static const std::vector<std::string> kTypes = {
      "int", "text(2)", "decimal(9,0)", "int", "decimal(5,0)"};
  return kTypes.at(kRoles.find(role));
}

// Edits a copy of the present definition, in which fields keep their roles.
class DefinitionEditor {
 public:
  DefinitionEditor(Dice& dice, const SimulatedSource& source)
      : dice_(dice), source_(source), altered_(source.definition()) {}

  // Puts E or F in the middle. It often takes a name that another field had.
  void AddField() {
    const char role = HasEverHad('E') ? 'F' : 'E';
    if (HasEverHad(role) || FindField(altered_, role) != nullptr) {
      return;
    }
    const std::string name = DrawFreeName();
    v1::Field& field = *altered_.add_fields();
    field.set_name(name);
    field.set_description(std::string(1, role));
    field.set_type(FirstType(role));
    field.set_hidden(dice_.Chance(15));
    altered_.mutable_fields()->SwapElements(2, altered_.fields_size() - 1);
  }

  void DropField() {
    const char role = FindField(present(), 'E') != nullptr ? 'E' : 'F';
    auto& fields = *altered_.mutable_fields();
    const auto field = std::ranges::find(fields, role, RoleOf);
    if (field != fields.end() && FindField(present(), role) != nullptr) {
      fields.erase(field);
    }
  }

  void Rename() {
    const std::string name = DrawFreeName();
    dice_.Pick(*altered_.mutable_fields()).set_name(name);
  }

  void SwapNames() {
    v1::Field& first = dice_.Pick(*altered_.mutable_fields());
    first.mutable_name()->swap(
        *dice_.Pick(*altered_.mutable_fields()).mutable_name());
  }

  // Gives a field a type that is wider, has more places, or is text.
  void Retype() {
    static const std::multimap<std::string, std::string> kNextTypes = {
        {"text(2)", "text(3)"},
        {"decimal(9,0)", "decimal(20,0)"},
        {"decimal(9,0)", "decimal(22,2)"},
        {"decimal(20,0)", "decimal(22,2)"},
        {"int", "text(20)"},
        {"int", "decimal(21,2)"},
        {"decimal(21,2)", "text(30)"},
        {"decimal(5,0)", "decimal(6,1)"},
        {"decimal(6,1)", "text(12)"}};
    for (v1::Field& field : *altered_.mutable_fields()) {
      const v1::Field* old = FindField(present(), RoleOf(field));
      if (old != nullptr && !field.key() && kNextTypes.contains(old->type()) &&
          dice_.Chance(60)) {
        field.set_type(std::next(kNextTypes.lower_bound(old->type()),
                                 dice_.Below(kNextTypes.count(old->type())))
                           ->second);
      }
    }
  }

  // Takes back each change of a type, which the values would not survive.
  void NarrowTypes() {
    for (v1::Field& field : *altered_.mutable_fields()) {
      field.set_type(FirstType(RoleOf(field)));
    }
  }

  // The stored rows lie under the key's values, so not even a cast keeps them.
  void CastKey() { altered_.mutable_fields(0)->set_type("decimal(19,0)"); }

  void HideOrShow() { HideOrShowField(dice_, altered_); }

  void SwitchState() {
    altered_.set_keep_state(!altered_.keep_state() ||
                            ProcessOf(altered_).always_keeps_state);
    altered_.set_awaits_setup(false);
  }

  void SwitchOnMismatch() {
    altered_.set_on_mismatch(altered_.on_mismatch() == v1::ON_MISMATCH_CORRECT
                                 ? v1::ON_MISMATCH_REFUSE
                                 : v1::ON_MISMATCH_CORRECT);
  }

  Alteration Finish(bool allow_refill) {
    if (!NoteRenames()) {
      altered_ = present();
    }
    Alteration alteration;
    alteration.needs_refill =
        present().keep_state() != altered_.keep_state() &&
        (present().keep_state() || ProcessOf(altered_).additive());
    for (const v1::Field& old : present().fields()) {
      if (const v1::Field* field = FindField(altered_, RoleOf(old))) {
        alteration.needs_refill |=
            field->type() != old.type() &&
            (old.key() || field->type() == FirstType(RoleOf(old)));
      } else if (!HasName(old.name()) && dice_.Chance(15)) {
        alteration.forgets_field = true;
      } else {
        alteration.call.add_drop_fields(old.name());
      }
    }
    *alteration.call.mutable_source() = altered_;
    alteration.call.set_allow_refill(allow_refill);
    return alteration;
  }

 private:
  const v1::DataSource& present() const { return source_.definition(); }

  bool HasEverHad(char role) const {
    return std::ranges::any_of(source_.versions, [role](const auto& version) {
      return FindField(version.definition, role) != nullptr;
    });
  }

  bool HasName(const std::string& name) const {
    return std::ranges::count(altered_.fields(), name, &v1::Field::name) != 0;
  }

  std::string DrawFreeName() {
    std::vector<std::string> names = {"K", "C", "Q", "E", "M", "N"};
    std::erase_if(names, [this](const auto& name) { return HasName(name); });
    return dice_.Chance(60) ? names.front() : dice_.Pick(names);
  }

  // Returns false if a rename would read as one that is done already, as when
  // two names are swapped back at once.
  bool NoteRenames() {
    for (v1::Field& field : *altered_.mutable_fields()) {
      const v1::Field* old = FindField(present(), RoleOf(field));
      if (old == nullptr || old->name() == field.name()) {
        // A definition file may keep the note of an earlier rename.
        if (dice_.Chance(50)) {
          field.clear_renamed_from();
        }
        continue;
      }
      field.set_renamed_from(old->name());
      if (std::ranges::any_of(present().fields(), [&](const v1::Field& other) {
            return other.name() == field.name() &&
                   other.renamed_from() == field.renamed_from();
          })) {
        return false;
      }
    }
    return true;
  }

  Dice& dice_;
  const SimulatedSource& source_;
  v1::DataSource altered_;
};

}  // namespace

void HideOrShowField(Dice& dice, v1::DataSource& definition) {
  auto& fields = *definition.mutable_fields();
  const auto hidden = std::ranges::find(fields, true, &v1::Field::hidden);
  if (hidden != fields.end()) {
    hidden->set_hidden(false);
  } else {
    // The key is the first field.
    fields[1 + dice.Below(fields.size() - 1)].set_hidden(true);
  }
}

Alteration DrawAlteration(Dice& dice, const SimulatedSource& source,
                          bool allow_refill) {
  using Editor = DefinitionEditor;
  // An edit that is listed twice is drawn twice as often.
  static const std::vector<void (Editor::*)()> kEdits = {
      &Editor::AddField,    &Editor::AddField,    &Editor::AddField,
      &Editor::DropField,   &Editor::DropField,   &Editor::Rename,
      &Editor::SwapNames,   &Editor::Retype,      &Editor::Retype,
      &Editor::Retype,      &Editor::HideOrShow,  &Editor::HideOrShow,
      &Editor::SwitchState, &Editor::NarrowTypes, &Editor::SwitchOnMismatch};
  Editor editor(dice, source);
  do {
    std::invoke(dice.Pick(kEdits), editor);
  } while (dice.Chance(45));
  if (allow_refill) {
    editor.NarrowTypes();
    if (dice.Chance(70)) {
      editor.CastKey();
    }
    if (dice.Chance(30)) {
      editor.SwitchState();
    }
  }
  return editor.Finish(allow_refill);
}

}  // namespace deltaq::simulation

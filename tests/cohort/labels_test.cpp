#include <rapidcheck.h>

#include "milgrad/tests/support/files.h"
#include "milgrad/tools/cohort/classes.h"
#include "milgrad/tools/cohort/cohort.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/weights/files/zip_file.h"

namespace milgrad {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<InputFile> inputs_named(const std::vector<std::string>& ids) {
  std::vector<InputFile> inputs(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) inputs[i].id = ids[i];
  return inputs;
}

std::string labels_text(const Cohort& cohort) {
  std::string text;
  for (const LabelledSlide& slide : cohort.slides)
    text += fmt::format("{}={} ", slide.input.id, cohort.classes[slide.label]);
  return text;
}

class Labels : public testing::Test {
 protected:
  Cohort read(std::string_view table, const std::vector<std::string>& ids = {"007", "b.1", "12"}) {
    options.table = folder.write("labels.csv", table);
    return read_cohort(options, inputs_named(ids));
  }

  ScratchFolder folder;
  LabelOptions options;
};

TEST_F(Labels, AreTheSameHoweverTheTableWasSaved) {
  for (const char* table :
       {"slide_id,label\n007,tumor\nb.1,normal\n12,tumor\n",
        "\ufeffslide_id;label;age\r\n007;tumor;1,5\r\nb.1;normal;2,5\r\n12;tumor;\r\n",
        "\tLabel\tSlide ID\r0\ttumor\t007\r1\tnormal\tb.1\r2\ttumor\t12.0",
        "Cohort A, 2024\n\n slide_id , label \n,\n007, tumor\u00a0\n\nB.1,normal\n12,TUMOR\nTotal,3\n",
        "\"FILENAME\",\"label\"\n\"007.svs\",tumor\nC:\\scans\\b.1.NDPI,normal\n12.h5,Tu mor\n",
        "slide_id,label\n007,tumor\nb.1,normal\n１２,ＴＵＭＯＲ.\n",
        "007,tumor,IDC\nb.1,normal,None\n12,tumor,ILC\n"}) {
    EXPECT_EQ(labels_text(read(table)), "007=tumor b.1=normal 12=tumor ") << table;
  }
  EXPECT_THAT(read("slide_id,label\n007,élevé\n12,ÉLEVÉ\nb.1,e\u0301leve\u0301\n").classes, ElementsAre("élevé"));
  EXPECT_THAT(read("slide_id,label\n007,MSI-H\n12,MSI\u2013H\nb.1,MSI-L\n").classes, ElementsAre("MSI-H", "MSI-L"));
  EXPECT_THAT(read("slide_id,label\n007,1.5\n12,15\nb.1,.\n").classes, ElementsAre("1.5", "15"));
}

TEST_F(Labels, ComeFromUtf16InEitherByteOrder) {
  const std::u16string text = u"\ufeffslide_id\tlabel\r\n007\t癌\r\n12\té\r\n";
  std::string bytes(reinterpret_cast<const char*>(text.data()), 2 * text.size());
  EXPECT_EQ(labels_text(read(bytes)), "007=癌 12=é ");
  for (size_t i = 0; i < bytes.size(); i += 2) std::swap(bytes[i], bytes[i + 1]);
  EXPECT_EQ(labels_text(read(bytes)), "007=癌 12=é ");
  EXPECT_FAILS(read(bytes + "x"), "cannot be read as UTF-16");
}

TEST_F(Labels, AmbiguousTablesNameTheCause) {
  EXPECT_FAILS(read("slide_id,grade\n007,a\n"), "no column is named 'label'; it has: slide_id, grade");
  EXPECT_FAILS(read("name,grade\n007,a\n12,a\n"), "it has: name, grade");
  EXPECT_FAILS(read("slide_id,label,label\n007,a,b\n"), "more than one column");
  EXPECT_FAILS(read("slide_id,label\r\n007,a\r\n\r\n007,b\r\n"), "rows 2 and 4 disagree about 007");
  EXPECT_FAILS(read("slide_id,label\n007,a,b\n"), "row 2 has 3 cells");
  EXPECT_FAILS(read("slide_id,label\n007,\"a\n12,b\n"), "row 2 has a stray or unclosed");
  EXPECT_FAILS(read("slide_id,label\n007,\xe9t\xe9\n"), "row 2 is not UTF-8");
  EXPECT_FAILS(read("slide_id,label,split\n007,a,dev\n"), "the split of 007 is 'dev'");
  EXPECT_FAILS(read("slide_id,label\n7,a\n"), "no input has a label");
  EXPECT_FAILS(read("slide_id" + std::string(20000, ',') + "label"), "limit of 16384 columns");
}

TEST_F(Labels, WhatIsLeftOutIsListed) {
  const Cohort cohort = read("slide_id,label\n007,a\n007,A\nb.1,NA\nzz,a\n");
  EXPECT_EQ(labels_text(cohort), "007=a ");
  EXPECT_THAT(cohort.notes, ElementsAre(HasSubstr("in no row (1): 12"), HasSubstr("blank label (1): b.1"),
                                        HasSubstr("match no input (1): zz"), HasSubstr("counted once (1): 007")));
}

TEST_F(Labels, AMinusIsBlankUnlessAPlusOrTheUserSaysOtherwise) {
  EXPECT_EQ(labels_text(read("slide_id,label\n007,-\n12,pos\n")), "12=pos ");
  EXPECT_EQ(labels_text(read("slide_id,label\n007,-\n12,+\n")), "007=- 12=+ ");
  options.classes = {{"-", "neg"}};
  EXPECT_EQ(labels_text(read("slide_id,label\n007,-\n12,pos\n")), "007=neg 12=pos ");
}

TEST_F(Labels, FurtherColumnsAreNumbersAndABlankLeavesItsSlideOut) {
  options.number_columns = {"age"};
  const Cohort cohort = read("slide_id;label;Age\n007;a;61,5\nb.1;b;NA\n12;b;40\n");
  EXPECT_EQ(labels_text(cohort), "007=a 12=b ");
  EXPECT_EQ(cohort.slides[0].numbers.at("age"), 61.5);
  EXPECT_THAT(cohort.notes, Contains(HasSubstr("with a blank age (1): b.1")));
  EXPECT_FAILS(read("slide_id,label,age\n007,a,old\n"), "the age of 007 is 'old', not a number");
  EXPECT_FAILS(read("slide_id,label\n007,a\n"), "no column is named 'age'");
}

TEST_F(Labels, AStrayOneIsPointedOut) {
  EXPECT_THAT(read("slide_id,label\n1,a\n2,a\n3,b\n4,b\n5,bb\n", {"1", "2", "3", "4", "5"}).notes,
              ElementsAre(HasSubstr("only 5 has the label 'bb'")));
}

TEST_F(Labels, TcgaIdsMatchWithoutTheirUuidUnlessAmbiguous) {
  const std::string slide = "TCGA-A6-2671-01Z-00-DX1";
  const std::string first = slide + ".13d1a0d9-78cd-4cfc-b670-34a79ebe52ee";
  const std::string second = slide + ".23d1a0d9-78cd-4cfc-b670-34a79ebe52ee";
  const auto table = [](const std::string& id) { return fmt::format("slide_id,label\n{},a\n", id); };
  const LabelledSlide found = read(table(slide), {first}).slides.at(0);
  EXPECT_THAT(std::tie(found.patient, found.site, found.label, found.subset, found.patient_known),
              testing::FieldsAre("TCGA-A6-2671", "A6", 0, Subset::kTrain, true));
  EXPECT_EQ(read(table(first), {slide}).slides.size(), 1);
  EXPECT_EQ(read(table(first), {first, second}).slides.size(), 1);
  EXPECT_EQ(read("PATIENT,label\nTCGA-A6-2671,a\n", {first, second}).slides.size(), 2);
  EXPECT_FAILS(read(table(slide), {first, second}), "could be the slide");
  EXPECT_FAILS(read(table(first) + second + ",a\n", {slide}), "could be");
}

TEST_F(Labels, JoinAClinicalTableAndMergeClasses) {
  options = {.column = "msi status",
             .slide_table = folder.write("slides.csv", "FILENAME,PATIENT\n007,H1/5\nb.1,H2/5\n12,H3/5\nx,H4/5\n"),
             .classes = {{"msi-h", "MSI"}, {"unsure", ""}, {"*", "MSS"}}};
  const Cohort cohort = read("PATIENT,MSI_Status\nH1/5,MSI-H\nH2/5,MSI-L\nH3/5,unsure\n", {"007", "b.1", "12", "x"});
  EXPECT_EQ(labels_text(cohort), "007=MSI b.1=MSS ");
  EXPECT_EQ(cohort.slides[1].patient, "H2/5");
}

TEST_F(Labels, FollowBothFormsOfClamsSplitFile) {
  for (const char* splits : {",train,val,test\n0,007,b.1,12\n1,zz,,\n",
                             ",train,val,test\n007,True,False,False\nb.1,False,True,False\n12,False,False,True\n"}) {
    options.split_file = folder.write("splits.csv", splits);
    const Cohort cohort = read("slide_id,label\n007,a\nb.1,a\n12,a\nx,a\n", {"007", "b.1", "12", "x"});
    ASSERT_EQ(cohort.slides.size(), 3);
    for (int i = 0; i < 3; ++i) EXPECT_EQ(cohort.slides[i].subset, static_cast<Subset>(i));
    EXPECT_THAT(cohort.notes, Contains(HasSubstr("in no split (1): x")));
  }
}

TEST_F(Labels, ComeFromTheVisibleSheetThatHasTheHeader) {
  const auto sheet = [](const char* rows) {
    return fmt::format("<x:worksheet><x:sheetData>{}</x:sheetData></x:worksheet>", rows);
  };
  const std::string header = R"(<row><c r="B1" t="s"><v>0</v></c><c r="AA1" t="s"><v>1</v></c></row>)";
  const std::string data = sheet((header + R"(<row><c r="B2"><v>12</v></c><c r="AA2" t="b"><v>1</v></c></row>
      <row><c/><c t="inlineStr"><is><t>007</t></is></c><c r="AA3" t="str"><f>A1</f><v>a&amp;b</v></c></row>)")
                                     .c_str());
  options.table = folder / "labels.xlsx";
  write_zip(options.table,
            {{"xl/workbook.xml", R"(<workbook><sheets><sheet state="hidden" r:id="old"/><sheet r:id="about"/>
                  <sheet r:id="data"/></sheets></workbook>)"},
             {"xl/_rels/workbook.xml.rels", R"(<R><R Id="old" Target="1"/><R Id="about" Target="2"/>
                  <R Id="data" Target="/xl/3"/><R Id="s" Type="x/sharedStrings" Target="s"/></R>)"},
             {"xl/s", "<sst><si><t>slide_id</t></si><si><r><t>la</t></r><r><t>bel</t></r></si></sst>"},
             {"xl/1", sheet(header.c_str())},
             {"xl/2", sheet("<row><c><v>2024</v></c></row>")},
             {"xl/3", data}});
  EXPECT_EQ(labels_text(read_cohort(options, inputs_named({"007", "12"}))), "007=a&b 12=TRUE ");
}

TEST(RealTables, GiveTheirKnownCounts) {
  SKIP_WITHOUT_TEST_DATA();
  const auto count = [](const Cohort& cohort, int label) {
    return std::ranges::count(cohort.slides, label, &LabelledSlide::label);
  };
  const auto tables = test_data() / "tables";
  const Cohort msi = read_cohort({tables / "TCGA-CRC-DX_CLINI.xlsx",
                                  "MSIStatus",
                                  tables / "TCGA-CRC-DX_SLIDE.csv",
                                  {},
                                  {{"MSI-H", "MSI"}, {"*", "MSS"}}},
                                 list_inputs({test_data() / "tcga-crc-msi"}));
  EXPECT_EQ(count(msi, 0), 13);
  EXPECT_EQ(count(msi, 1), 63);
  std::vector<std::string> ids(130);
  for (int i = 0; i < 130; ++i) ids[i] = fmt::format("test_{:03}", i + 1);
  const Cohort reference = read_cohort({tables / "camelyon16_reference.csv"}, inputs_named(ids));
  EXPECT_EQ(count(reference, 0), 80);
  EXPECT_EQ(count(reference, 1), 49);
}

TEST(Classes, ThePositiveOneIsKnownOrAskedFor) {
  EXPECT_THAT(positive_last({"MSI", "MSS"}, ""), ElementsAre("MSS", "MSI"));
  EXPECT_THAT(positive_last({"Normal", "Tumor"}, ""), ElementsAre("Normal", "Tumor"));
  EXPECT_THAT(positive_last({"LUAD", "LUSC"}, "luad"), ElementsAre("LUSC", "LUAD"));
  EXPECT_THROW(positive_last({"LUAD", "LUSC"}, ""), UsageError);
  EXPECT_THROW(positive_last({"0", "1"}, "2"), UsageError);
  Cohort cohort{{"MSI", "MSS"}, {{.label = 0}}};
  use_classes(cohort, {"mss", "msi"});
  EXPECT_EQ(cohort.slides[0].label, 1);
  EXPECT_FAILS(use_classes(cohort, {"a", "mss"}), "'msi' is not one of the classes");
}

TEST(CsvWriter, GuardsFormulasAndIsReadBackUnchanged) {
  EXPECT_EQ(CsvWriter().text("=1+1").number(-0.5).text("a,b").end_row().content(), "'=1+1,-0.5,\"a,b\"\n");
  const ScratchFolder folder;
  EXPECT_TRUE(rc::check([&] {
    const auto cell = rc::gen::container<std::string>(rc::gen::elementOf(std::string("='\",;\t\r\n -a0")));
    const auto cells = *rc::gen::container<std::vector<std::string>>(cell);
    CsvWriter csv({"id", "text"});
    for (const std::string& text : cells) csv.number(1).text(text).end_row();
    const Table table = read_table(folder.write("out.csv", csv.content()), {"id"});
    RC_ASSERT(table.rows.size() == cells.size());
    for (size_t i = 0; i < cells.size(); ++i) RC_ASSERT(table.rows[i][table.column({"text"})] == cells[i]);
  }));
}

TEST(Inputs, AreClamsH5FilesWhereItSavedBothKinds) {
  const ScratchFolder folder;
  folder.write("h5_files/a.h5", "");
  folder.write("pt_files/a.pt", "");
  EXPECT_EQ(list_inputs({folder.path()}).at(0).path, folder / "h5_files/a.h5");
  EXPECT_EQ(list_inputs({folder / "pt_files"}).size(), 1);
}

TEST(Inputs, AreListedOnceAndNeverCollide) {
  const ScratchFolder folder;
  for (const char* name : {"a/x.1.SVS", "a/deep/y.h5", "a/._x.svs", "a/notes.txt", "b/x.1.tif", "c/...svs"})
    folder.write(name, "");
  EXPECT_THAT(list_inputs({folder / "a", folder / "a/./x.1.SVS"}),
              ElementsAre(testing::FieldsAre("x.1", testing::_, InputKind::kSlide),
                          testing::FieldsAre("y", folder / "a/deep/y.h5", InputKind::kFeatures)));
  EXPECT_FAILS(list_inputs({folder / "a", folder / "b"}), "have the same id");
  EXPECT_FAILS(list_inputs({folder / "b"}, InputKind::kFeatures), "no feature files");
  EXPECT_FAILS(list_inputs({folder / "c/...svs"}), "gives no slide id");
  EXPECT_THROW(list_inputs({folder / "d"}), UsageError);
}

}  // namespace
}  // namespace milgrad

#include <reel/data/csv.h>

#include "support/golden.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace std::string_literals;

class Csv : public WithFiles {
 protected:
  using Texts = std::vector<std::string>;

  data::Table table(const std::string& text, const data::CsvOptions& options = {}) const {
    return data::read_csv(write(text), options);
  }

  // A table whose column x has these cells.
  data::Table column(const Texts& cells, char separator = ';',
                     const data::CsvOptions& options = {}) const {
    std::string text = "x"s + separator + "y\n";
    for (const std::string& cell : cells) text += '"' + cell + '"' + separator + "0\n";
    return table(text, options);
  }

  static Values doubles(const data::Table& table) {
    return values_of(table.numbers({"x"}, {.dtype = DType::f64}));
  }
};

TEST_F(Csv, AgreesWithPandas) {
  const std::vector<GoldenCase> cases = read_golden("csv.txt");
  ASSERT_EQ(cases.size(), 4);
  for (const GoldenCase& golden : cases) {
    SCOPED_TRACE(golden.name);
    const data::Table read = data::read_csv(source_folder() + "/tests/golden/csv/" + golden.name);
    for (const DType dtype : {DType::f32, DType::f64}) {
      const Tensor values = read.numbers({"size, m²", "rate", "count"}, {dtype, kNaN});
      EXPECT_EQ(values.shape(), (Shape{12, 3}));
      EXPECT_EQ(values.dtype(), dtype);
      EXPECT_TRUE(near(values, values_of(golden.tensors.at("numbers")[0].to(dtype)), 0));
    }
    const auto [codes, names] = read.categories("place");
    EXPECT_EQ(values_of(codes), values_of(golden.tensors.at("codes")[0]));
    EXPECT_EQ(names, (Texts{"NA", "Zürich", "a;b", "say \"hi\"", "tab\there", "two\nlines", "x,y",
                            "Ålborg", "東京"}));
  }
}

TEST_F(Csv, IsTheSameHoweverItWasSaved) {
  const std::string plain = "a,b,c\n1.5,x,2\n-3,y,4\n";
  for (const std::string& text : Texts{
           plain,
           gzip(plain),
           "\xEF\xBB\xBF\"a\",\"b\",\"c\"\r\n\"1.5\",x,2\r\n-3,y,4",
           "a,b,c\r1.5,x,2\r-3,y,4\r",
           "a;b;c\n1,5;x;2\n-3;y;4\n",
           "a\tb\tc\n1.5\tx\t2\n-3\ty\t4\n",
           "a | b | c\n 1.5 | x | +2\n\u22123 | y | 4.0\n",
           "sep=:\r\na:b:c\n1.5:x:2\n-3:y:4\n",
           "a,b,c\n\"1,5\",x,2\n-3,y,4\n",
           "\n\na,b,c\n\n1.5,x,2\n,,\n  \n-3,y,4\n,,\n\n",
           ",a,b,,c,,\n,1.5,x,,2,,\n,-3,y,,4\n",
           "Sales\n" + plain,
           "Sales,,\nSpring,,\n,,\n" + plain,
           "Sales, 2024\nMade:,today,\n\n" + plain,
           "Sales, by day\na;b;c\n1,5;x;2\n-3;y;4\n",
       }) {
    SCOPED_TRACE(text);
    const data::Table read = table(text);
    EXPECT_EQ(read.columns(), (Texts{"a", "b", "c"}));
    EXPECT_EQ(read.rows(), 2);
    EXPECT_EQ(values_of(read.numbers({"c", "a"})), (Values{2, 1.5, 4, -3}));
    EXPECT_EQ(read.text("B"), (Texts{"x", "y"}));
  }
}

TEST_F(Csv, CountsLinesThroughQuotedBreaksAndAcrossChunks) {
  for (const size_t size : {65'525, 65'526, 65'527, 200'000}) {  // Around a CR at a chunk's end.
    const std::string cell(size, 'z');
    const data::Table read = table("t,n\r\n\"\r\n" + cell + "\r\n\",1\r\n\r\nu,oops\r\n");
    EXPECT_TRUE(read.text("t") == (Texts{'\n' + cell + '\n', "u"}));
    EXPECT_ERROR(read.numbers({"n"}), "Table::numbers", "\"oops\" on line 6, in column \"n\"");
  }
}

TEST_F(Csv, TakesOneColumnNoRowsAndAnUnnamedIndex) {
  EXPECT_EQ(doubles(table("x\n1.234\n2.345\n")), (Values{1.234, 2.345}));
  EXPECT_EQ(table("t\nyes\nno; never\nmaybe\nso\n").text("t").at(1), "no; never");
  EXPECT_EQ(table("a,b\n").numbers({"a", "b"}).shape(), (Shape{0, 2}));
  EXPECT_EQ(table("a,b\n").categories("a").codes.shape(), Shape{0});
  EXPECT_EQ(table(",x\n0,5\n1,6\n").columns(), (Texts{"", "x"}));
  EXPECT_EQ(table("land,2019,2020\nfr,1,2\n").columns(), (Texts{"land", "2019", "2020"}));
}

TEST_F(Csv, OptionsSettleWhatIsInDoubt) {
  const std::string two_ways = "w, cm;h, cm\n1,5;2,5\n";
  EXPECT_ERROR(table(two_ways), "\",\"", "\";\"", "`separator`");
  EXPECT_EQ(table(two_ways, {.separator = ';'}).numbers({"h, cm"}).item(), 2.5);

  EXPECT_ERROR(table("5.1,3.5,setosa\n4.9,3,setosa\n"), "numbers on line 1", "`names`");
  EXPECT_EQ(doubles(table("5,a\n4,b\n", {.names = {"x", "y"}})), (Values{5, 4}));
  EXPECT_ERROR(table("0,1\n7,8\n"), "`first_line`");
  EXPECT_EQ(table("0,1\n7,8\n", {.first_line = 1}).numbers({"1"}).item(), 8);
  EXPECT_ERROR(table("x\n1,5\n2,5\n"), "line 2", "`separator`");
  EXPECT_EQ(doubles(table("x\n1,5\n2,5\n", {.separator = ';'})), (Values{1.5, 2.5}));

  const std::string framed = "A 5\" title\nn,x\na,1\nb,2\nTotal:,3\n";
  EXPECT_ERROR(table(framed, {.first_line = 2}), "totals, on line 5", "`last_line` to 4");
  EXPECT_EQ(doubles(table(framed, {.first_line = 2, .last_line = 4})), (Values{1, 2}));
  EXPECT_EQ(table(framed, {.first_line = 2, .last_line = 5}).rows(), 3);

  const std::string raw = "t\tn\n\"Hi,\" she said\t1\n";
  EXPECT_ERROR(table(raw), "misplaced quote on line 2", "`quotes`");
  EXPECT_EQ(table(raw, {.quotes = false}).text("t"), Texts{"\"Hi,\" she said"});
}

TEST_F(Csv, NamesTheLineOfARowThatDoesNotFit) {
  EXPECT_ERROR(table("a,b,c\n1,2,3\n4,5\n"), "read_csv", "2 cells on line 3", "3 columns");
  EXPECT_ERROR(table("a,b\n1,2\n3,4,5\n"), "3 cells on line 3", "header on line 1");
  EXPECT_ERROR(table("a,b\nr,1,5\ns,2,5\nt,3,5\n"), "3 cells on line 2", "header on line 1");
  EXPECT_ERROR(table("a,b,\n1,5,2,\n"), "3 cells on line 2");
  EXPECT_ERROR(table("1\n2,3\n4,5\n", {.names = {"a", "b"}}), "on line 1", "`names` has 2");
  EXPECT_ERROR(table("a,b\n1,2\na,b\n3,4\n"), "repeats its header on line 3");
  EXPECT_ERROR(table("a,b\n1,\"x\n2,y\n"), "never closed", "line 2");
  EXPECT_ERROR(table("a,b\n1,\"x\n2,\"y\"\n"), "quote on line 3", "from line 2");
}

TEST_F(Csv, NamesWhatElseAFileIs) {
  EXPECT_ERROR(table("\xFF\xFEx\0,\0y\0"s), "UTF-16", "CSV UTF-8");
  EXPECT_ERROR(table("a,b\n1,2\ncaf\xE9,3\n"), "not UTF-8 on line 3");
  EXPECT_ERROR(table("PK\3\4\0\0"s), "workbook");
  EXPECT_ERROR(table("a\0b\0"s), "zero byte");
  EXPECT_ERROR(table("version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
  EXPECT_ERROR(table("\n,,\n"), "no header and no rows");
  EXPECT_ERROR(table(gzip("a,b\n1,2\n").substr(0, 20)), "cut off");
  EXPECT_ERROR(data::read_csv(folder()), "folder");
}

TEST_F(Csv, RefusesPastItsLimits) {
  const std::string path = write("a,b\n");
  std::filesystem::resize_file(path, uintmax_t{17} << 30);  // Sparse.
  EXPECT_ERROR(data::read_csv(path), "16 GiB");
  EXPECT_ERROR(table(std::string(1 << 20, ',') + "x", {.separator = ','}), "1048577 columns");
  EXPECT_ERROR(table(std::string(17 << 20, ' '), {.separator = ',', .first_line = 1}), "16 MiB");
}

TEST_F(Csv, RefusesBadOptions) {
  EXPECT_ERROR(table("a", {.separator = '"'}), "`separator`");
  EXPECT_ERROR(table("a", {.decimal_mark = ';'}), "`decimal_mark` is \";\"");
  EXPECT_ERROR(table("a", {.first_line = 0}), "count from 1");
  EXPECT_ERROR(table("a").numbers({"a"}, {.dtype = DType::bf16}), "bf16");
  EXPECT_ERROR(table("a").numbers({"a"}, {.dtype = DType::i64, .fill = kNaN}), "`fill` is nan");
}

TEST_F(Csv, FindsAColumnByItsName) {
  const data::Table read = table("id,x,X,note,note\n1,2,3,4,5\n");
  EXPECT_EQ(values_of(read.numbers({"X", "x", "ID"})), (Values{3, 2, 1}));
  EXPECT_ERROR(read.text("note"), "2 columns named \"note\"");
  EXPECT_ERROR(read.numbers({"y"}), "no column \"y\"", "line 1", "\"id\", \"x\"");
}

TEST_F(Csv, NeverGuessesADecimalMark) {
  for (const char separator : {',', ';', '\t'})
    EXPECT_ERROR(doubles(column({"7", "1,234"}, separator)), "\"1,234\" on line 3", "decimal_mark");
  EXPECT_ERROR(doubles(column({"1.234"})), "decimal_mark");
  EXPECT_EQ(doubles(column({"1.234"}, ',')), Values{1.234});
  EXPECT_EQ(doubles(column({"1,234"}, ';', {.decimal_mark = ','})), Values{1.234});
  EXPECT_EQ(doubles(column({"1,234"}, ';', {.decimal_mark = '.'})), Values{1234});
  EXPECT_EQ(doubles(column({"1,234", "0,125"})), (Values{1.234, 0.125}));
  EXPECT_EQ(doubles(column({"1,234", "-1,234,567"})), (Values{1234, -1234567}));
  EXPECT_EQ(doubles(column({"1.234", "1.234,5", "1,5E+3"})), (Values{1234, 1234.5, 1500}));
  EXPECT_EQ(doubles(column({"1 234.5", "1'234", " 1\u202F234\u00A0", "1.234e1", "-inf", ".5"})),
            (Values{1234.5, 1234, 1234, 12.34, -kInf, 0.5}));
  EXPECT_ERROR(doubles(column({"1.5", "2,5"})), "\"2,5\" on line 3", "\"1.5\" on line 2");
}

TEST_F(Csv, RefusesWhatIsNotANumber) {
  for (const char* cell : {"12%", "$5", "1.2.3", "12,34,5", "1 23", "1,234 567", "0x10", "--1",
                           "+-1", "-", "1e", "1e999", "TRUE", "2024-01-02", "#DIV/0!", "(5)"})
    EXPECT_ERROR(doubles(column({cell})), cell, "line 2", "not a number");
  EXPECT_ERROR(column({"1e39"}).numbers({"x"}), "too large for f32");
}

TEST_F(Csv, FillsMissingValuesOnlyWhenAsked) {
  const data::Table read = column({"1", "", "NA", "nan", "#N/A"});
  EXPECT_ERROR(read.numbers({"x"}), "\"\" on line 3", "missing value", "`fill`");
  EXPECT_EQ(values_of(read.numbers({"x"}, {.fill = -1})), (Values{1, -1, -1, -1, -1}));
  EXPECT_TRUE(
      near(column({"?", "-999", "2"}).numbers({"x"}, {.fill = kNaN, .missing = {"?", "-999"}}),
           {kNaN, kNaN, 2}));
}

TEST_F(Csv, NeverRoundsIds) {
  EXPECT_EQ(values_of(column({"16777216", "20000000"}).numbers({"x"})), (Values{16777216, 2e7}));
  EXPECT_ERROR(column({"1", "16777217.0"}).numbers({"x"}), "line 3", "f32 would round", "i64");
  EXPECT_EQ(values_of(column({"16777217", "0.5"}).numbers({"x"})), (Values{16777216, 0.5}));
  const data::Table big = column({"9007199254740993", "9223372036854775807", "-2.0"});
  EXPECT_ERROR(doubles(big), "line 2", "f64 would round");
  EXPECT_EQ(big.numbers({"x"}, {.dtype = DType::i64}).to_vector<int64_t>(),
            (Ids{9007199254740993, INT64_MAX, -2}));
  for (const char* cell : {"1.5", "1.23457E+11", "9223372036854775808"})
    EXPECT_ERROR(column({cell}).numbers({"x"}, {.dtype = DType::i64}), cell, "whole number");
}

TEST_F(Csv, GivesATestFileTheTrainingFilesCodes) {
  const data::Categories train = column({"red", "", "blue", "red"}).categories("x");
  const Texts& names = train.names;
  EXPECT_EQ(names, (Texts{"", "blue", "red"}));
  EXPECT_EQ(train.codes.dtype(), DType::i64);
  EXPECT_EQ(values_of(train.codes), (Values{2, 0, 1, 2}));
  const data::Table test = column({"red", "green"});
  EXPECT_ERROR(test.categories("x", names), "\"green\" on line 3", "`unknown`");
  EXPECT_EQ(values_of(test.categories("x", names, {.unknown = 3}).codes), (Values{2, 3}));
  EXPECT_ERROR(test.categories("x", {"red", "green", "red"}), "\"red\" twice");
}

}  // namespace
}  // namespace reel::test

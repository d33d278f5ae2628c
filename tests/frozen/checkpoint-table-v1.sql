CREATE TABLE IF NOT EXISTS `checkpoints` (stream varbinary(32) NOT NULL, page bigint NOT NULL, version int NOT NULL, floor bigint unsigned NOT NULL, ledger mediumblob NOT NULL, locks bigint NOT NULL, used_at datetime NOT NULL, PRIMARY KEY (stream, page)) ENGINE=InnoDB;
INSERT INTO `checkpoints` VALUES
('ec71ecc02169bafe1c96b1a14206c0bc',-1,1,100,x'',1,'2019-01-01 00:00:00'),
('ec71ecc02169bafe1c96b1a14206c0bc',0,1,0,x'21cedc4801ec71ecc02169bafe1c96b1a14206c0bc6402000a0a0a',1,'2019-01-01 00:00:00'),
('ec71ecc02169bafe1c96b1a14206c0bc',1,1,0,x'e7c5c07901ec71ecc02169bafe1c96b1a14206c0bc64018ca2040a',1,'2019-01-01 00:00:00');
